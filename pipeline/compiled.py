"""Compiles the per-sample loops."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Record = Any  # one element of a structured array
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    The cache notices only changes to a function's own file, so a compiled function calls no
    compiled function from another file.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def records(dtype: np.dtype[Any], rows: Iterable[Mapping[str, Any]]) -> Array:
    """Pack rows into a structured array, the form in which compiled code takes its settings."""
    names = dtype.names or ()
    return np.array([tuple(row[name] for name in names) for row in rows], dtype)


def fields(**types: Any) -> np.dtype[Any]:
    """Describe a record by keyword: `fields(count=int, means=(float, 3))`."""
    return np.dtype(list(types.items()), align=True)


def offsets(sizes: Iterable[int]) -> Array:
    """Return where each part starts when parts are laid end to end, and then the total."""
    return np.cumsum([0, *sizes], dtype=np.int64)
