"""Compiles the per-sample loops."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt
from numba.extending import register_jitable

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
_SOURCE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if any cache folder can be written."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written, so each run compiles afresh
        dispatcher.enable_caching()
        # numba watches a function's own file alone, and would miss a change in one that it calls.
        dispatcher._cache._cache_file._source_stamp = _SOURCE.digest()
    return cast(Function, dispatcher)


def compilable(function: Function) -> Function:
    """Leave a function as plain Python, and let compiled functions call it too."""
    return cast(
        Function, register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function)
    )
