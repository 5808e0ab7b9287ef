"""Bytes to text: blocks of whole lines in UTF-8."""

import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from connectors.errors import ReadError
from connectors.files import limits
from connectors.files.options import Context

# Given more choice, a detector takes m³/h for Polish or Russian. Other code pages need --encoding.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
FIRST_BYTES = 1 << 16  # small, because title rows make a block slow to split


def text_blocks(path: Path, context: Context) -> Iterator[bytes]:
    """Yield the file's text. Every block but the last ends with a line feed."""
    with _opened(path, context) as file:
        size = FIRST_BYTES
        while text := file.read(size) + file.readline(limits.LINE_BYTES + 1):
            # Files that were joined bring their byte-order marks with them.
            block = text.replace("\ufeff", "").rstrip("\0\x1a").encode()
            _check_lines(block)
            end, size = block.rfind(b"\n") + 1, limits.BLOCK_BYTES
            yield from filter(None, (block[:end], block[end:]))


def whole_text(path: Path, context: Context, most: int) -> bytes:
    """Give the file's text, however long its lines, or a little over `most` letters of it."""
    with _opened(path, context) as file:
        return file.read(most + FIRST_BYTES).replace("\ufeff", "").encode()


@contextlib.contextmanager
def _opened(path: Path, context: Context) -> Iterator[io.TextIOWrapper]:
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            encoding = context.options.encoding or _encoding(file.read(limits.SHOWN_BYTES), context)
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as text:
                yield text
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ReadError(f"The gzip file is damaged or cut short ({error}).") from error
        except UnicodeError as error:
            raise ReadError(
                f"The text is not {encoding} throughout. Name its encoding with --encoding."
            ) from error


def _encoding(start: bytes, context: Context) -> str:
    import chardet

    found = chardet.detect(start, max_bytes=limits.SHOWN_BYTES, include_encodings=ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise ReadError("This is not text, Parquet or xlsx. If it is text, give --encoding.")
    if encoding == "ascii":  # so far; read as a code page, later UTF-8 would be spoilt unnoticed
        return context.setting("encoding") or "utf-8"
    if not encoding.lower().startswith("utf"):
        encoding = context.setting("encoding") or encoding
        context.account.assume(f"text is {encoding} (--encoding overrules)")
    return encoding


def _check_lines(block: bytes) -> None:
    start = 0
    while len(block) - start > limits.LINE_BYTES:
        start = block.rfind(b"\n", start, start + limits.LINE_BYTES + 1) + 1
        if not start:
            raise ReadError(f"A line is longer than the limit of {limits.LINE_BYTES >> 20} MiB.")
