"""Writes the score of every sample to a file."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from connectors.files.frames import sources_of
from connectors.outputs.table_file import table_file
from pipeline.engine.engine import Engine, Step
from pipeline.engine.scores import SCHEMA, Scores
from pipeline.errors import InputError
from valvewatch.api.inputs import Location, Paths
from valvewatch.cluster import Cluster


def apart_from(read: Paths, path: Location, option: str) -> Path:
    """Refuse a file that is among those `read`."""
    for source in sources_of(read):
        if isinstance(source, Path) and Path(path).resolve().is_relative_to(source.resolve()):
            raise InputError(f"{option} {path} is among the files being read; write it elsewhere")
    return Path(path)


@contextmanager
def scores_file(path: Location, engine: Engine) -> Iterator[Callable[[Step], None]]:
    """Give a function that adds a step's scores to `path`."""
    scores = Scores(engine)
    with table_file(Path(path), SCHEMA) as write:
        yield lambda step: write(scores.table(step))


@contextmanager
def folder_for_pieces(path: Path, workers: Cluster) -> Iterator[Path]:
    """Give a folder beside `path` for the workers' scores, which may not fit in any memory."""
    if not path.parent.is_dir():
        raise InputError(f"--scores {path}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(
        prefix=".scores-", dir=path.absolute().parent, ignore_cleanup_errors=True
    ) as name:
        # Workers may run as other users: give them the rights that they have beside it.
        Path(name).chmod(path.parent.stat().st_mode)
        (probe := Path(name, f"empty{path.suffix}")).touch()
        workers.require(probe)
        join_pieces(probe, [])  # refuses an unknown format now, not after the replay
        yield Path(name)


def join_pieces(path: Path, pieces: Iterable[Path]) -> None:
    with table_file(path, SCHEMA) as write:
        for piece in pieces:
            with pyarrow.parquet.ParquetFile(piece) as file:
                for batch in file.iter_batches():
                    write(pa.table(batch))
