"""Small operations that numba runs, or compiles, too slowly by itself.

Most are vector instructions that move sets and counts between an integer and an array. numba does
not vectorise such short loops, and they are most of an observation's cost. Each is given with the
loop that it stands for. Rows must be contiguous, and long enough.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as untyped_intrinsic

from onze.engine.compiler.jit import compiled
from onze.engine.state import VALUES

Number = TypeVar("Number", bound=float)

COUNT_BITS = 4
_ACTIONS = 63
_RUN = 8
_CACHE_LINE = 64
_I64, _I32, _I8, _BIT, _F32 = *(ir.IntType(bits) for bits in (64, 32, 8, 1)), ir.FloatType()
_PREFETCH_HINTS = [_I32(0), _I32(3), _I32(1)]  # for reading, into the nearest cache, as data

intrinsic = cast(Callable[[Any], Any], untyped_intrinsic)


def _address(context: Any, builder: Any, kind: Any, row: Any, start: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, _RUN), ir.Undefined)
    first = builder.insert_element(empty, number, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, _RUN), None))


def _store_fields(
    context: Any, builder: Any, kind: Any, arguments: Any, width: int, divisor: Any = None
) -> None:
    """Store fields 1 to 11 of an integer as floats, in two runs of 8 that overlap."""
    row, start, packed = arguments[:3]
    integers = ir.VectorType(_I32, _RUN)
    for skipped in (0, VALUES - _RUN):
        run = builder.trunc(builder.lshr(packed, _I64(width * (skipped + 1))), _I32)
        fields = builder.lshr(_repeated(builder, run), integers([width * i for i in range(_RUN)]))
        fields = builder.and_(fields, integers([2**width - 1] * _RUN))
        floats = builder.sitofp(fields, ir.VectorType(_F32, _RUN))
        if divisor is not None:
            floats = builder.fdiv(floats, _repeated(builder, divisor))
        place = builder.add(start, _I64(skipped))
        builder.store(floats, _address(context, builder, kind, row, place, floats.type), 4)


def _is_row(row: Any, *dtypes: Any) -> bool:
    return isinstance(row, types.Array) and row.layout == "C" and row.dtype in dtypes


@intrinsic
def write_values(typer: Any, row: Any, start: Any, values: Any) -> Any:
    """For each value: row[start + value - 1] = bit `value` of `values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store_fields(context, builder, row, arguments, 1)

    if _is_row(row, types.float32):
        return types.void(row, types.int64, types.int64), generate
    return None


@intrinsic
def write_counts(typer: Any, row: Any, start: Any, counts: Any, divisor: Any) -> Any:
    """For each value: row[start + value - 1] = 4-bit field `value` of `counts`, over `divisor`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store_fields(context, builder, row, arguments, COUNT_BITS, arguments[3])

    if _is_row(row, types.float32):
        return types.void(row, types.int64, types.int64, types.float32), generate
    return None


@intrinsic
def read_bytes(typer: Any, row: Any, start: Any) -> Any:
    """The sum of row[start + place] << 8 * place over 8 places, on a little-endian machine."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _address(context, builder, row, arguments[0], arguments[1], _I64), align=1
        )

    return (types.int64(row, types.int64), generate) if _is_row(row, types.int8) else None


@intrinsic
def read_values(typer: Any, copies: Any) -> Any:
    """The set of the values for which copies[value] is not 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_I8, VALUES + 1)
        row = builder.load(
            _address(context, builder, copies, arguments[0], _I64(0), vector), align=1
        )
        bits = builder.icmp_signed("!=", row, vector(None))
        return builder.zext(builder.bitcast(bits, ir.IntType(VALUES + 1)), _I64)

    return (types.int64(copies), generate) if _is_row(copies, types.int8) else None


@intrinsic
def write_actions(typer: Any, mask: Any, actions: Any) -> Any:
    """For each action: mask[action] = bit `action` of `actions`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for start in (0, _ACTIONS - 32):  # two halves that overlap by one
            bits = builder.trunc(builder.lshr(arguments[1], _I64(start)), _I32)
            half = builder.zext(
                builder.bitcast(bits, ir.VectorType(_BIT, 32)), ir.VectorType(_I8, 32)
            )
            builder.store(
                half, _address(context, builder, mask, arguments[0], _I64(start), half.type), 1
            )

    if _is_row(mask, types.boolean, types.int8):
        return types.void(mask, types.int64), generate
    return None


@intrinsic
def read_actions(typer: Any, row: Any) -> Any:
    """The set of the actions whose entry in a mask, or in probabilities, is not 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(row.dtype), 32)
        is_float = isinstance(row.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_signed
        actions = _I64(0)
        for start in (0, _ACTIONS - 32):
            half = builder.load(
                _address(context, builder, row, arguments[0], _I64(start), vector), align=1
            )
            bits = builder.bitcast(compare("!=", half, vector(None)), _I32)
            actions = builder.or_(actions, builder.shl(builder.zext(bits, _I64), _I64(start)))
        return actions

    if _is_row(row, types.boolean, types.int8, types.float32, types.float64):
        return types.int64(row), generate
    return None


@intrinsic
def count_bits(typer: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def lowest_bit(typer: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], _BIT(0))

    return types.int64(types.int64), generate


@intrinsic
def prefetch(typer: Any, array: Any, row: Any) -> Any:
    """Hint that a row will be needed. It changes nothing, so `row` may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = context.make_array(array)(context, builder, arguments[0])
        size = builder.extract_value(rows.strides, 0)
        start = cgutils.pointer_add(builder, rows.data, builder.mul(arguments[1], size))
        form = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], form)
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(_CACHE_LINE)) as loop:
            line = cgutils.pointer_add(builder, start, loop[0], cgutils.voidptr_t)
            builder.call(fetch, [line, *_PREFETCH_HINTS])

    return types.void(array, types.intp), generate


# numba would compile `min` and `max` in full for each pair of types.


@compiled
def smaller(first: Number, second: Number) -> Number:
    return second if second < first else first


@compiled
def larger(first: Number, second: Number) -> Number:
    return second if second > first else first
