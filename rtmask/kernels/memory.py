"""Memory that is set aside in Python and reached from kernels by address."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from rtmask.kernels.jit import inline

# numba types that have no Python counterpart, named for annotations.
Record = Any
Floats = Any  # A float32 array or pointer.

ALIGNMENT_BYTES = 64
PAGE_BYTES = 4096
ROWS = np.dtype([("offset_bytes", "i8"), ("row_bytes", "i8")])


def layout(**fields: Any) -> np.dtype:
    """A record type whose arrays start on cache lines. Each field is a dtype or (dtype, shape)."""
    formats = [np.dtype(field) for field in fields.values()]
    offsets, end = [], 0
    for field in formats:
        offsets.append(round_up(end, ALIGNMENT_BYTES if field.itemsize >= ALIGNMENT_BYTES else 8))
        end = offsets[-1] + field.itemsize
    size = round_up(max(end, 1), ALIGNMENT_BYTES)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def allocate(dtype: DTypeLike, count: int = 1) -> NDArray[Any]:
    """`count` zeroed items that start on a page. At random offsets, the speed varies by 10 % between runs."""
    size = np.dtype(dtype).itemsize * count
    raw = np.zeros(size + PAGE_BYTES, np.uint8)
    return np.ndarray(count, dtype, raw, -raw.ctypes.data % PAGE_BYTES)


def pointer_to(builder: Any, context: Any, kind: Any, value: Any) -> Any:
    """The LLVM pointer to the start of an array, record or pointer, or at an integer address."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return builder.inttoptr(value, ir.IntType(8).as_pointer())
    return value


def _cast(result: Any, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = pointer_to(builder, context, signature.args[0], values[0])
        convert = builder.ptrtoint if result == types.intp else builder.bitcast
        return convert(pointer, context.get_value_type(result))

    return result(*arguments), generate


@intrinsic
def address_of(_: Any, place: Any) -> Any:
    """The address of an array, record or pointer."""
    return _cast(types.intp, place)


@intrinsic
def record_at(_: Any, place: Any, dtype: Any) -> Any:
    """The record of type `dtype` at an address."""
    return _cast(dtype.dtype, place, dtype)


@intrinsic
def floats_at(_: Any, place: Any) -> Any:
    """A float32 pointer to an address, array or record."""
    return _cast(types.CPointer(types.float32), place)


@intrinsic
def skip(_: Any, place: Any, count: Any) -> Any:
    """A pointer `count` items into an array or pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(pointer_to(builder, context, place, values[0]), [values[1]])

    return types.CPointer(place.dtype)(place, types.intp), generate


@intrinsic
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of records or addresses."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        unpacked = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

    return types.void(types.intp, arguments), generate


@intrinsic
def fence(_: Any) -> Any:
    """Keep reads and writes on their side of this point, as other threads see them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@inline
def row(rows: Record, index: int) -> Floats:
    """A row of a table whose size depends on the stream. Offsets are relative, so a copy stays valid."""
    return floats_at(address_of(rows) + rows.offset_bytes + index * rows.row_bytes)


def array_type(dtype: DTypeLike, dimensions: int = 1, *, readonly: bool = False) -> Any:
    """The numba type of a C-contiguous array, for an entry point's signature."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=readonly)
