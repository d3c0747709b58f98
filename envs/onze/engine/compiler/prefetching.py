"""Asks the processor to bring a row into its cache, so that later work need not wait for it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from onze.engine.compiler.lanes import intrinsic

_CACHE_LINE = 64
# Fetch for reading, into the nearest cache, as data.
_HINTS = [cgutils.int32_t(hint) for hint in (0, 3, 1)]


@intrinsic
def prefetch(typer: Any, array: Any, row: Any) -> Any:
    """Only a hint: it reads and changes nothing, so `row` may lie past the end of the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = context.make_array(array)(context, builder, arguments[0])
        size = builder.extract_value(rows.strides, 0)
        start = cgutils.pointer_add(builder, rows.data, builder.mul(arguments[1], size))
        form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(hint.type for hint in _HINTS)])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], form)
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(_CACHE_LINE)) as loop:
            line = cgutils.pointer_add(builder, start, loop[0], cgutils.voidptr_t)
            builder.call(fetch, [line, *_HINTS])

    return types.void(array, types.intp), generate
