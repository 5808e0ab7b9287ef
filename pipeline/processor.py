"""Two things that a kernel cannot say in Python: read ahead, and do not guess a branch."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

AHEAD = 48  # records, in whose time memory has answered


@intrinsic  # type: ignore[untyped-decorator]
def fetch_ahead(_: Any, rows: Any, index: Any) -> Any:
    """Start to bring in a record that comes after `rows[index]`. It may lie past the end.

    The processor reads ahead by itself only in a loop that goes through memory evenly.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = context.make_array(rows)(context, builder, arguments[0]).data
        place = builder.gep(first, [builder.add(arguments[1], arguments[1].type(AHEAD))])
        pointer, number = builder.bitcast(place, cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(prefetch, [pointer, number(0), number(3), number(1)])  # read, keep, data

    return numba.void(rows, index), emit


def chosen(first: bool, one: float, other: float) -> float:
    """Choose with no branch, which the processor would guess wrongly wherever noise decides it."""
    return one if first else other


@overload(chosen, {"_nrt": False, "forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _compiled_choice(first: Any, one: Any, other: Any) -> Any:
    return lambda first, one, other: _blend(bool(first), float(one), float(other))


@intrinsic  # type: ignore[untyped-decorator]
def _blend(_: Any, first: Any, one: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.IntType(64)
        # The compiler would turn the mask back into a branch, if it could see where it came from.
        unseen = ir.FunctionType(bits, [bits])
        mask = builder.asm(unseen, "", "=r,0", [builder.sext(arguments[0], bits)], False)
        a, b = (builder.bitcast(value, bits) for value in arguments[1:])
        return builder.bitcast(
            builder.xor(b, builder.and_(builder.xor(a, b), mask)), ir.DoubleType()
        )

    return numba.float64(first, one, other), emit
