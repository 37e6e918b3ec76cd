"""A vector of eight floats for numba, whose own vectorizer cannot handle loops so short.

LLVM maps the type onto whatever registers the processor has. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_IR = ir.VectorType(ir.FloatType(), LANES)

_PAIRS = ir.VectorType(ir.DoubleType(), 4)


class _Vector(types.Type):
    pass


VECTOR = _Vector("float32x8")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _IR)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(_element(context, builder, signature, values), _IR.as_pointer())


def _pair_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Two floats move together as one double."""
    first = _element(context, builder, signature, values)
    step = context.cast(builder, values[2], signature.args[2], types.intp)
    places = (builder.gep(first, [builder.mul(step, step.type(k))]) for k in range(4))
    return [builder.bitcast(place, ir.DoubleType().as_pointer()) for place in places]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``array[index:index + 8]`` of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return VECTOR(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """``array[index:index + 8] = vector``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, vector), emit


@intrinsic
def load_pairs(_: Any, array: Any, index: Any, step: Any) -> Any:
    """``array[index:index + 2]``, and the three such pairs that follow, `step` apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = ir.Constant(_PAIRS, ir.Undefined)
        for k, address in enumerate(_pair_addresses(context, builder, signature, values)):
            pairs = builder.insert_element(pairs, builder.load(address, align=4), ir.IntType(32)(k))
        return builder.bitcast(pairs, _IR)

    return VECTOR(array, index, step), emit


@intrinsic
def store_pairs(_: Any, array: Any, index: Any, step: Any, vector: Any) -> Any:
    """Put a vector where `load_pairs` would take it from."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = builder.bitcast(values[3], _PAIRS)
        for k, address in enumerate(_pair_addresses(context, builder, signature, values)):
            builder.store(builder.extract_element(pairs, ir.IntType(32)(k)), address, align=4)

    return types.void(array, index, step, vector), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Eight copies of a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        empty = ir.Constant(_IR, ir.Undefined)
        first = builder.insert_element(empty, values[0], ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
        return builder.shuffle_vector(first, empty, zeros)

    return VECTOR(types.float32), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_IR, [_IR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f32")
        return builder.call(function, values)

    return VECTOR(a, b, c), emit


@intrinsic
def add_totals(_: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Add the sum of each of eight vectors to ``array[index:index + 8]``, which holds doubles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def lanes(a: Any, b: Any, first: int) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [*range(first, 2 * LANES, 2)])
            return builder.shuffle_vector(a, b, mask)

        # Adding even lanes to odd ones halves the number of vectors, three times over.
        parts = cgutils.unpack_tuple(builder, values[2])
        while len(parts) > 1:
            pairs = zip(parts[0::2], parts[1::2], strict=True)
            parts = [builder.fadd(lanes(a, b, 0), lanes(a, b, 1)) for a, b in pairs]
        doubles = ir.VectorType(ir.DoubleType(), LANES)
        place = builder.bitcast(_element(context, builder, signature, values), doubles.as_pointer())
        total = builder.fadd(builder.load(place, align=8), builder.fpext(parts[0], doubles))
        builder.store(total, place, align=8)

    return types.void(array, index, vectors), emit
