"""Compiles the per-sample loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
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
