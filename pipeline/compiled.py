"""Compiles the per-sample loops."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.extending import register_jitable

Array = npt.NDArray[Any]
Record = Any  # one element of a structured array
Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
_INLINED: dict[str, Any] = {"_nrt": False, "forceinline": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    The cache notices only changes to a function's own file, so a compiled function calls no
    compiled function from another file.
    """
    return cast(Function, numba.njit(**_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """The same for a loop that makes no array, and so need not count references at each sample."""
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Make a function part of the kernels that call it."""
    return cast(Function, register_jitable(**_INLINED)(function))


def vectorised(function: Function) -> Function:
    """The same, with leave to add terms in any order, and so several at a time."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract"}, **_INLINED)(function))


def records(dtype: np.dtype[Any], rows: Iterable[Mapping[str, Any]]) -> Array:
    """Pack rows into a structured array, the form in which compiled code takes its settings."""
    names = dtype.names or ()
    picked = list(map(itemgetter(*names), rows))
    packed = np.zeros(len(picked), dtype)
    for name, column in zip(names, zip(*picked, strict=True), strict=False):
        packed[name] = column
    return packed


def attributes(settings: Any) -> dict[str, Any]:
    """`vars` for a dataclass with slots, which spare a large fleet a dictionary for each."""
    return {name: getattr(settings, name) for name in settings.__slots__}


def fields(**types: Any) -> np.dtype[Any]:
    """Describe a record by keyword: `fields(count=int, means=(float, 3))`."""
    return np.dtype(list(types.items()), align=True)


def offsets(sizes: Iterable[int]) -> Array:
    """Return where each part starts when parts are laid end to end, and then the total."""
    return np.cumsum([0, *sizes], dtype=np.int64)
