"""Compiles the per-sample loops."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Protocol,
    Self,
    TypeVar,
    cast,
    get_args,
    get_origin,
    overload,
)

import numba
import numpy as np
import numpy.typing as npt
from numba.extending import register_jitable

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INLINED: dict[str, Any] = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
_ROOT = Path(__file__).parent.parent

Row = TypeVar("Row")


class Rows(Protocol[Row]):
    """A structured array of one `Struct`. A field's name gives its column."""

    @overload
    def __getitem__(self, index: int | tuple[int, int]) -> Row: ...
    @overload
    def __getitem__(self, index: str) -> Array: ...
    @overload
    def __getitem__(self, index: slice | Array) -> "Rows[Row]": ...
    def __setitem__(self, index: int | str | slice | Array, value: Row | object) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Row]: ...
    def __array__(self) -> Array: ...
    def take(self, indices: Array) -> "Rows[Row]": ...
    def copy(self) -> "Rows[Row]": ...


def _field(name: str) -> property:
    return property(itemgetter(name), lambda row, value: row.__setitem__(name, value))


class Struct:
    """Declares a record of plain numbers, for numba and mypy alike. It has no instances.

    >>> class Tank(Struct):
    ...     level: float
    ...     recent: Annotated[Array, float, 3]
    >>> tank = Tank.zeros(2)[1]
    >>> tank.level = 4.0
    >>> float(tank.level), tank.recent.tolist()
    (4.0, [0.0, 0.0, 0.0])
    """

    plain: ClassVar[np.dtype[Any]]
    dtype: ClassVar[np.dtype[Any]]  # whose elements have the fields as attributes
    element: ClassVar[type[np.void]]

    def __init_subclass__(cls) -> None:
        def form(hint: Any, nested: str) -> Any:
            if get_origin(hint) is not Annotated:
                return getattr(hint, nested, hint)
            _, item, *shape = get_args(hint)
            item = getattr(item, nested) if item in Struct.__subclasses__() else item
            return (item, tuple(shape)) if shape else item

        hints = cls.__annotations__
        # numpy's own `record` takes ten times as long to find a field.
        names = {"__module__": cls.__module__, "__qualname__": f"{cls.__qualname__}.element"}
        cls.element = type("element", (np.void,), names | {name: _field(name) for name in hints})
        cls.plain = np.dtype([(name, form(hints[name], "plain")) for name in hints], align=True)
        # Only a plain record keeps its alignment within another, so it gives the offsets.
        layout: Any = {
            "names": list(hints),
            "formats": [form(hint, "dtype") for hint in hints.values()],
            "offsets": [cls.plain.fields[name][1] for name in hints],  # type: ignore[index]
            "itemsize": cls.plain.itemsize,
        }
        cls.dtype = np.dtype((cls.element, layout))

    @classmethod
    def zeros(cls, *shape: int) -> Rows[Self]:
        return cast(Rows[Self], np.zeros(shape, cls.dtype))

    @classmethod
    def empty(cls, count: int) -> Rows[Self]:
        return cast(Rows[Self], np.empty(count, cls.dtype))

    @classmethod
    def rows(cls, rows: Iterable[Mapping[str, Any]]) -> Rows[Self]:
        return cls.tuples(map(itemgetter(*cls.__annotations__), rows))

    @classmethod
    def tuples(cls, rows: Iterable[tuple[Any, ...]]) -> Rows[Self]:
        return cast(Rows[Self], np.fromiter(rows, cls.dtype))

    @classmethod
    def join(cls, parts: Sequence[Rows[Self]]) -> Rows[Self]:
        """As bytes, since numpy copies records a field at a time."""
        joined = bytearray().join(np.asarray(part).view(np.uint8).data for part in parts)
        return cast(Rows[Self], np.frombuffer(joined, cls.dtype))


# numba checks at each use whether an index is negative, which shows in the tightest loops.
unsigned = cast(Callable[[int], int], np.uint64)
Small = Annotated[int, np.int8]


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if any cache folder can be written."""
    return _cached(function, numba.njit(**_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """The same for a loop that makes no array, and so need not count references at each sample."""
    return _cached(function, numba.njit(_nrt=False, **_OPTIONS)(function))


def _cached(function: Function, dispatcher: Any) -> Function:
    with suppress(RuntimeError):  # no folder can be written, so each run compiles afresh
        dispatcher.enable_caching()
        # numba watches a kernel's own file alone, and would miss a change in one that it calls.
        dispatcher._cache._cache_file._source_stamp = source_digest(function.__module__)
    return cast(Function, dispatcher)


@cache
def source_digest(module: str, root: Path = _ROOT) -> bytes:
    """Hash a module's source, and that of every module of the pipeline that it rests on."""
    path = root.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = re.findall(rb"^from (pipeline[\w.]*) import (\([^)]*|.*)", source, re.MULTILINE)
    names = [b".".join([base, *last]) for base, some in imported for last in _names(some)]
    parts = (source_digest(name.decode(), root) for name in names)
    return hashlib.sha256(b"".join([source, *parts])).digest()


def _names(imported: bytes) -> list[list[bytes]]:
    """What is imported from may be a module, or a package whose modules are named."""
    return [[], *([name] for name in re.findall(rb"\b[a-z_]+\b", imported))]


def inlined(function: Function) -> Function:
    """Make a function part of the kernels that call it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def vectorised(function: Function) -> Function:
    """The same, with leave to add terms in any order, and so several at a time."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract"}, **_INLINED)(function))


def attributes(settings: Any) -> dict[str, Any]:
    """`vars` for a dataclass with slots, which spare a large fleet a dictionary for each."""
    return {name: getattr(settings, name) for name in settings.__dataclass_fields__}


def offsets(sizes: Iterable[int]) -> Array:
    """Return where each part starts when parts are laid end to end, and then the total."""
    return np.cumsum([0, *sizes], dtype=np.int64)
