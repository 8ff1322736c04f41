"""SIMD values for numba: 32 lanes that move together, as a warp's threads do.

numba's own vectoriser gives up on selections, logarithms and hashes, and the order of its sums is
its own affair. Here the arithmetic, comparison and bit operators act on all lanes, and a scalar
operand takes the lanes' type. LLVM maps the lanes to the vector registers that the CPU has.

An index is a tuple, or one offset into the flattened array. Nothing checks bounds.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros as trailing_zeros
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from gpuants.backend.jit import inline

LANES = 32
_INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _repeated(builder: Any, scalar: Any) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT32, LANES), None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    return _repeated(builder, context.cast(builder, value, kind, wanted.dtype))


def _common(left: Any, right: Any) -> Lanes | None:
    """The type of a mix of lanes and scalars, or None if they do not mix."""
    found = {kind for kind in (left, right) if not isinstance(kind, types.Number | types.Boolean)}
    only = found.pop() if len(found) == 1 else None
    return only if isinstance(only, Lanes) else None


def _call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    element = args[0].type.element
    suffix = f"i{element.width}" if isinstance(element, ir.IntType) else element.intrinsic_name
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{LANES}{suffix}"
    )
    return builder.call(function, args)


def _define_operator(function: Any, emit: Any, compares: bool = False) -> None:
    @type_callable(function)
    def typer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Lanes | None:
            common = _common(left, right)
            return Lanes(types.boolean) if common and compares else common

        return result

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        common: Any = _common(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(
            builder, common.dtype, *(_as_lanes(context, builder, *p, common) for p in pairs)
        )

    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, Lanes, scalar)(lower)
        lower_builtin(function, scalar, Lanes)(lower)
    lower_builtin(function, Lanes, Lanes)(lower)


def _arithmetic(on_floats: str, on_signed: str, on_unsigned: str) -> Any:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, on_floats)(left, right, flags=["contract"])
        signed = getattr(dtype, "signed", False)
        return getattr(builder, on_signed if signed else on_unsigned)(left, right)

    return emit


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        signed = getattr(dtype, "signed", False)
        return (builder.icmp_signed if signed else builder.icmp_unsigned)(symbol, left, right)

    return emit


for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _arithmetic(*_instructions))
    _define_operator(getattr(operator, f"__i{_name}__"), _arithmetic(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)


def _address(context: Any, builder: Any, array: Any, kind: Any, index: Any, index_kind: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if not isinstance(index_kind, types.BaseTuple):
        return builder.gep(view.data, [context.cast(builder, index, index_kind, types.intp)])
    parts = zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True)
    indices = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    return cgutils.get_item_pointer(context, builder, kind, view, indices)


def _reader(consecutive: bool) -> Any:
    def read(typing: Any, array: Any, index: Any) -> Any:
        result = Lanes(array.dtype)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = context.get_value_type(result)
            if isinstance(index, Lanes):
                gathered = ir.Constant(vector, ir.Undefined)
                for lane in map(_INT32, range(LANES)):
                    offset = builder.extract_element(args[1], lane)
                    address = _address(context, builder, args[0], array, offset, index.dtype)
                    gathered = builder.insert_element(gathered, builder.load(address), lane)
                return gathered
            address = _address(context, builder, args[0], array, args[1], index)
            if consecutive:
                return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
            return _repeated(builder, builder.load(address))

        return result(array, index), emit

    return intrinsic(read)


# Given lanes of offsets, both gather. Given one index, `load` reads 32 items from there on, and
# `broadcast` gives that item to every lane.
load = _reader(consecutive=True)
broadcast = _reader(consecutive=False)


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, args[0], array, args[1], index)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return (types.void(array, index, value), emit) if value == Lanes(array.dtype) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch an item that will soon be written. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, args[0], array, args[1], index)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_writing, into_all_caches, as_data = map(_INT32, (1, 3, 1))
        address = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [address, for_writing, into_all_caches, as_data])

    return types.void(array, index), emit


@intrinsic
def full(typing: Any, value: Any, dtype: Any) -> Any:
    result = Lanes(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_lanes(context, builder, args[0], value, result)

    return result(value, dtype), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(ir.VectorType(_INT32, LANES), list(map(_INT32, range(LANES))))

    return Lanes(types.int32)(), emit


@intrinsic
def cast(typing: Any, value: Any, dtype: Any) -> Any:
    """Convert lanes, or a scalar, as C would."""
    target = dtype.dtype
    result = Lanes(target) if isinstance(value, Lanes) else target

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(value, Lanes):
            return context.cast(builder, args[0], value, target)
        source = value.dtype
        signed = getattr(source, "signed", False)
        widens = getattr(source, "bitwidth", 1) < target.bitwidth
        if isinstance(source, types.Float) and isinstance(target, types.Float):
            instruction = "fpext" if widens else "fptrunc"
        elif isinstance(source, types.Float):
            instruction = "fptosi"
        elif isinstance(target, types.Float):
            instruction = "sitofp" if signed else "uitofp"
        else:
            instruction = ("sext" if signed else "zext") if widens else "trunc"
        return getattr(builder, instruction)(args[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    result = Lanes(dtype.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    result: Any = _common(chosen, other)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _as_lanes(context, builder, args[1], chosen, result),
            _as_lanes(context, builder, args[2], other, result),
        )

    return result(mask, chosen, other), emit


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A comparison's outcomes as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _INT32)

    return types.uint32(mask), emit


@intrinsic
def first_lane(typing: Any, mask: Any) -> Any:
    """The lowest lane in which a comparison holds, or 32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(builder.bitcast(args[0], _INT32), cgutils.false_bit)

    return types.int32(mask), emit


def _elementwise(name: str) -> Any:
    def apply(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call_llvm(builder, name, args[0].type, args[0])

        return value(value), emit

    return intrinsic(apply)


absolute = _elementwise("fabs")
sqrt = _elementwise("sqrt")
_nearest_integer = _elementwise("rint")
_library_log2 = _elementwise("log2")
_library_exp2 = _elementwise("exp2")


def _across_lanes(combine: Any) -> Any:
    def reduce(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = args[0]
            while (half := vector.type.count // 2) > 0:
                low, high = (
                    builder.shuffle_vector(
                        vector, vector, ir.Constant(ir.VectorType(_INT32, half), list(lanes))
                    )
                    for lanes in (range(half), range(half, 2 * half))
                )
                vector = combine(builder, low, high)
            return builder.extract_element(vector, _INT32(0))

        return value.dtype(value), emit

    return intrinsic(reduce)


# Both take floats, and combine them in a fixed tree.
lane_sum = _across_lanes(lambda builder, low, high: builder.fadd(low, high))
lane_max = _across_lanes(
    lambda builder, low, high: builder.select(builder.fcmp_ordered(">", low, high), low, high)
)


@inline
def maximum(left: Any, right: Any) -> Any:
    return where(left > right, left, right)


@inline
def minimum(left: Any, right: Any) -> Any:
    return where(left < right, left, right)


def log2(value: Any) -> Any:
    """The logarithm of positive, normal floats."""


def exp2(value: Any) -> Any:
    """2 to the power of floats below 127. In float32, results under 2^-100 are 0."""


_LN2 = float(np.log(2))
_ROOT_HALF_BITS = int(np.float32(np.sqrt(0.5)).view(np.int32))


@overload(log2, jit_options={"forceinline": True})
def _log2(value: Any) -> Any:
    def by_series(value: Any) -> Any:
        bits = reinterpret(value, np.int32)
        exponent = (bits - _ROOT_HALF_BITS) >> 23
        mantissa = reinterpret(bits - (exponent << 23), np.float32)
        ratio = (mantissa - 1) / (mantissa + 1)  # log(m) = 2 atanh(ratio), and |ratio| < 0.172.
        square = ratio * ratio
        series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7)))
        return cast(exponent, np.float32) + ratio * (2 / _LN2) * series

    def by_library(value: Any) -> Any:
        return _library_log2(value)

    return by_series if value.dtype == numba.float32 else by_library


@overload(exp2, jit_options={"forceinline": True})
def _exp2(value: Any) -> Any:
    def by_series(value: Any) -> Any:
        whole = _nearest_integer(value)
        x = (value - whole) * _LN2
        series = 1 + x * (
            1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720)))))
        )
        bits = reinterpret(series, np.int32) + (cast(whole, np.int32) << 23)
        return where(value > -100, reinterpret(bits, np.float32), 0)

    def by_library(value: Any) -> Any:
        return _library_exp2(value)

    return by_series if value.dtype == numba.float32 else by_library


@inline(allocates=True)
def scratch(n_rows: int, dtype: Any) -> Any:
    """Room for `n_rows` values of lanes, flat, and aligned so that none straddles cache lines."""
    room = np.empty((n_rows + 1) * LANES, dtype)
    return room[(-np.int64(room.ctypes.data) & 63) // room.itemsize :][: n_rows * LANES]
