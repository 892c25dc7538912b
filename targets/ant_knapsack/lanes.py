"""Sixteen floats as one value inside kernels, so that the ant's loops are vector code for certain.

numba's own vectoriser adds floats up only under fast-math, in an order that depends on the CPU.
Here the order is fixed, and LLVM splits the lanes over whatever registers the CPU has.
Lanes take + - * /, and a scalar operand stands for sixteen copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy.typing import DTypeLike, NDArray

WIDTH = 16
Lanes = Any  # exists in compiled code only

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // WIDTH) * WIDTH


def aligned_zeros(size: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A flat array that starts on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + WIDTH, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


_SINGLES = _LanesType(types.float32)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INDICES, order))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    if isinstance(kind, _LanesType):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    return _shuffle(builder, builder.insert_element(empty, scalar, ir.IntType(32)(0)), [0] * WIDTH)


def _binary(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Callable[..., Any]:
    def typed(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _LanesType) else right

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            a = _as_lanes(context, builder, values[0], left, lanes)
            return emit(builder, a, _as_lanes(context, builder, values[1], right, lanes))

        return (result or lanes)(left, right), generate

    return _intrinsic(typed)


def _unary(emit: Callable[[Any, Any], Any], result: Any = _SINGLES) -> Callable[..., Any]:
    def typed(_: Any, operand: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(builder, _as_lanes(context, builder, values[0], operand, _SINGLES))

        return result(operand), generate

    return _intrinsic(typed)


def _reduction(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def fold(builder: Any, vector: Any) -> Any:
        for half in (8, 4, 2, 1):
            swapped = _shuffle(builder, vector, [lane ^ half for lane in range(WIDTH)])
            vector = emit(builder, vector, swapped)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _unary(fold, types.float32)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _count_less(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(builder.ctpop(mask), ir.IntType(64))


def _significand(builder: Any, vector: Any) -> Any:
    fraction = builder.and_(builder.bitcast(vector, _INDICES), _INDICES([0x007FFFFF] * WIDTH))
    return builder.bitcast(builder.or_(fraction, _INDICES([0x3F800000] * WIDTH)), vector.type)


def _running_totals(builder: Any, vector: Any) -> Any:
    for shift in (1, 2, 4, 8):
        order = _INDICES([WIDTH - shift + lane for lane in range(WIDTH)])
        vector = builder.fadd(
            vector, builder.shuffle_vector(vector.type([-0.0] * WIDTH), vector, order)
        )
    return vector


running_totals = _unary(_running_totals)
spread = _unary(lambda _, x: x)  # of a scalar
last = _unary(lambda b, x: b.extract_element(x, ir.IntType(32)(WIDTH - 1)), types.float32)
to_single = _unary(lambda b, x: b.fptrunc(x, ir.VectorType(ir.FloatType(), WIDTH)))
bits_as_number = _unary(lambda b, x: b.sitofp(b.bitcast(x, _INDICES), x.type))
number_as_bits = _unary(lambda b, x: b.bitcast(b.fptosi(x, _INDICES), x.type))
significand = _unary(_significand)  # in [1, 2)
maximum, minimum = _binary(_larger), _binary(_smaller)
count_less = _binary(_count_less, types.int64)
total, largest, smallest = map(_reduction, (ir.IRBuilder.fadd, _larger, _smaller))


def _overload(symbol: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    def result(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, _LanesType)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        lanes = signature.return_type
        return emit(builder, *(_as_lanes(context, builder, *each, lanes) for each in operands))

    extending.type_callable(symbol)(lambda _: result)
    for kinds in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        extending.lower_builtin(symbol, *kinds)(generate)


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, array: Any, values: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    vector = context.get_value_type(_LanesType(array.dtype))
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, unchecked."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values), align=4)

    return _LanesType(array.dtype)(array, types.int64), generate


@_intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`array[start : start + WIDTH] = lanes`, unchecked."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = _as_lanes(context, builder, values[2], lanes, _LanesType(array.dtype))
        builder.store(vector, _address(context, builder, array, values), align=4)

    return types.void(array, types.int64, lanes), generate


@_intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if left < right else otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        a, b, *choices = (_as_lanes(context, builder, *each, _SINGLES) for each in operands)
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    return _SINGLES(left, right, then, otherwise), generate
