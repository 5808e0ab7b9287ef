"""Lets a kernel ask for a record before it needs it.

The processor reads ahead by itself only in a loop that goes through memory evenly.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

AHEAD = 48  # records, in whose time memory has answered


@intrinsic  # type: ignore[untyped-decorator]
def fetch_ahead(_: Any, rows: Any, index: Any) -> Any:
    """Start to bring in a record that comes after `rows[index]`. It may lie past the end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = context.make_array(rows)(context, builder, arguments[0]).data
        place = builder.gep(first, [builder.add(arguments[1], arguments[1].type(AHEAD))])
        pointer, number = builder.bitcast(place, cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(prefetch, [pointer, number(0), number(3), number(1)])  # read, keep, data

    return numba.void(rows, index), emit
