"""Sixteen numbers at a time, for compiled loops.

LLVM vectorises neither a running sum nor a search, which are most of a Gibbs draw. These operations
are in its portable vector form, which it lowers to AVX-512, AVX2 or NEON as the machine allows.
Arrays are taken as flat, and nothing checks their bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16
LINE_BYTES = 64
INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
# Numba's own annotation of this would have callers pass the typing context.
intrinsic: Any = extending.intrinsic


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="sojourn.Vector")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, FLOATS)


VECTOR = Vector()


def padded(size: Any) -> Any:
    return -(-size // LANES) * LANES


def aligned_zeros(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size, item = int(np.prod(shape)), np.dtype(dtype).itemsize
    spare: np.ndarray = np.zeros(size + LINE_BYTES // item, dtype)
    return spare[-spare.ctypes.data % LINE_BYTES // item :][:size].reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[index]`, where those are the first two arguments."""
    array = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
    address = builder.bitcast(_address(context, builder, signature, arguments), kind.as_pointer())
    return builder.load(address, align=1)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, LANES)(list(order)))


def _splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, INT(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _equal(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values = _load(context, builder, signature, arguments)
    return builder.icmp_unsigned("==", values, _splat(builder, arguments[2]))


def _first_true(builder: Any, flags: Any) -> Any:
    bits = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))
    return builder.cttz(builder.or_(bits, bits.type(1 << LANES)), ir.IntType(1)(1))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + LANES]`, of float32 or int32, as floats."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _load(context, builder, signature, arguments)
        return values if array.dtype == types.float32 else builder.sitofp(values, FLOATS)

    return VECTOR(array, types.int64), code


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, FLOATS.as_pointer()), align=1)

    return types.void(array, types.int64, VECTOR), code


@intrinsic
def gather(_: Any, places: Any, index: Any, array: Any) -> Any:
    """`array[places[index : index + LANES]]`, for uint16 `places`."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _address(context, builder, signature, arguments)
        data = cgutils.create_struct_proxy(array)(context, builder, value=arguments[2]).data
        values = FLOATS(None)
        for lane in map(INT, range(LANES)):
            # As plain loads, LLVM would merge these into one, and then unpack it at twice the cost.
            place = builder.load_atomic(builder.gep(first, [lane]), "monotonic", align=2)
            value = builder.load(builder.gep(data, [builder.zext(place, ir.IntType(64))]))
            values = builder.insert_element(values, value, lane)
        return values

    return VECTOR(places, types.int64, array), code


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, INT(0), INT(3), INT(1)])  # to read, keep close, as data

    return types.void(array, types.int64), code


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return VECTOR(types.float32), lambda _, builder, __, arguments: _splat(builder, arguments[0])


@intrinsic
def running_sum(_: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for shift in 1, 2, 4, 8:
            order = range(LANES - shift, 2 * LANES - shift)
            sums = builder.fadd(sums, _shuffle(builder, FLOATS(None), sums, order))
        return sums

    return VECTOR(VECTOR), code


@intrinsic
def lane_of(_: Any, values: Any, lane: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(VECTOR, types.int64), code


@intrinsic
def tally(_: Any, counts: Any, values: Any, levels: Any) -> Any:
    """`counts`, with one more in each lane whose value is not above its level."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        more = builder.fadd(arguments[0], FLOATS([1.0] * LANES))
        return builder.select(builder.fcmp_ordered("<=", *arguments[1:]), more, arguments[0])

    return VECTOR(VECTOR, VECTOR, VECTOR), code


@intrinsic
def first_above(_: Any, values: Any, level: Any) -> Any:
    """The first lane that is above `level`, or LANES."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _splat(builder, arguments[1]))
        return _first_true(builder, above)

    return types.int64(VECTOR, types.float32), code


@intrinsic
def first_equal(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The first place of `value` in `array[index : index + LANES]`, or LANES."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _first_true(builder, _equal(context, builder, signature, arguments))

    return types.int64(array, types.int64, array.dtype), code


@intrinsic
def matches(_: Any, array: Any, index: Any, value: Any) -> Any:
    """One where `array[index : index + LANES]` holds `value`, and zero elsewhere."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.uitofp(_equal(context, builder, signature, arguments), FLOATS)

    return VECTOR(array, types.int64, array.dtype), code


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        return VECTOR(VECTOR, VECTOR), lambda _, b, __, both: getattr(b, instruction)(*both)

    @extending.overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: lanewise(left, right)) if left == right == VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
