"""Compiles the per-sample loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from numba.extending import register_jitable

Array = npt.NDArray[Any]
Record = Any  # one element of a structured array
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and keep the result on disk.

    The cache notices only changes to a function's own file, so a compiled function calls no
    function from another file.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def compilable(function: Function) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    return cast(Function, register_jitable(error_model="numpy")(function))
