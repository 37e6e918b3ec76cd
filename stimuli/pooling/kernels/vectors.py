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


class _Vector(types.Type):
    pass


VECTOR = _Vector("float32x8")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _IR)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), _IR.as_pointer())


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
def total(_: Any, vector: Any) -> Any:
    """The sum of the eight."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        partial = values[0]
        for stride in (4, 2, 1):
            order = [lane ^ stride for lane in range(LANES)]
            mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
            partial = builder.fadd(partial, builder.shuffle_vector(partial, partial, mask))
        return builder.extract_element(partial, ir.IntType(32)(0))

    return types.float32(vector), emit
