"""CPU instructions that kernels need and Python has no operator for. LLVM picks each CPU's own form of them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

BLOCK_BYTES = 32  # how many bytes `bytes_between` reads. A buffer has as many to spare at its end.

LANES = 16  # how many floats `add_scaled` takes at once

_BYTE = ir.IntType(8)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, BLOCK_BYTES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    """Numba's type for `LANES` floats that stay in vector registers."""


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


_LANES_TYPE = _LanesType("lanes")


@intrinsic
def bytes_between(typing_context: Any, buffer: Any, position: Any, lowest: Any, highest: Any) -> Any:
    """Compare the next `BLOCK_BYTES` at once. Bit i of the result says whether byte i lies within the bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _load_block(context, builder, signature.args[0], arguments[:2])
        is_high_enough = builder.icmp_unsigned(">=", block, _repeated(builder, arguments[2]))
        is_low_enough = builder.icmp_unsigned("<=", block, _repeated(builder, arguments[3]))
        bits = builder.bitcast(builder.and_(is_high_enough, is_low_enough), ir.IntType(BLOCK_BYTES))
        return builder.zext(bits, _INT64)

    return types.int64(buffer, types.int64, types.uint8, types.uint8), generate


@intrinsic
def eight_bytes(typing_context: Any, buffer: Any, position: Any) -> Any:
    """Read the next eight bytes as one little-endian number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args[0], arguments)
        return builder.load(builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.uint64(buffer, types.int64), generate


@intrinsic
def trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), False))

    return types.int64(types.int64), generate


@intrinsic
def either(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two integers without a branch, which LLVM would make, and the CPU would often mispredict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring an item of an array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature.args[0], arguments), _BYTE.as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, into_every_level, as_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, into_every_level, as_data])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


@intrinsic
def copy_block(typing_context: Any, source: Any, position: Any, target: Any, target_position: Any) -> Any:
    """Copy the next `BLOCK_BYTES` at once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _load_block(context, builder, signature.args[0], arguments[:2])
        address = _address(context, builder, signature.args[2], arguments[2:])
        builder.store(block, builder.bitcast(address, _BLOCK.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(source, types.int64, target, types.int64), generate


@intrinsic
def zero_lanes(typing_context: Any) -> Any:
    return _LANES_TYPE(), lambda *_: ir.Constant(_FLOATS, None)


@intrinsic
def add_scaled(typing_context: Any, lanes: Any, array: Any, index: Any, scale: Any) -> Any:
    """Return the lanes plus a multiple of the next `LANES` items of an array of float32 or int8."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[1:3])
        items_type = ir.VectorType(context.get_data_type(array.dtype), LANES)
        items = builder.load(builder.bitcast(address, items_type.as_pointer()), align=1)
        if array.dtype == types.int8:
            items = builder.sitofp(items, _FLOATS)
        scaled = builder.fmul(items, _repeated(builder, arguments[3], _FLOATS), flags=["contract"])
        return builder.fadd(arguments[0], scaled, flags=["contract"])

    return _LANES_TYPE(_LANES_TYPE, array, types.int64, types.float32), generate


@intrinsic
def store_lanes(typing_context: Any, lanes: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[1:])
        builder.store(arguments[0], builder.bitcast(address, _FLOATS.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(_LANES_TYPE, array, types.int64), generate


def _load_block(context: Any, builder: Any, array_type: Any, array_and_index: Any) -> Any:
    address = _address(context, builder, array_type, array_and_index)
    return builder.load(builder.bitcast(address, _BLOCK.as_pointer()), align=1)


def _address(context: Any, builder: Any, array_type: Any, array_and_index: Any) -> Any:
    """Return a pointer to an item of an array. The index counts through all its dimensions."""
    array, index = array_and_index
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _repeated(builder: Any, item: Any, vector_type: Any = _BLOCK) -> Any:
    """Return a vector with the item in every lane."""
    first_lane = builder.insert_element(ir.Constant(vector_type, None), item, _INT32(0))
    all_from_first = ir.Constant(ir.VectorType(_INT32, vector_type.count), None)
    return builder.shuffle_vector(first_lane, first_lane, all_from_first)
