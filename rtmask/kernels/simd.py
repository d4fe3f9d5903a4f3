"""Sixteen floats at a time, in kernels that read like scalar code.

    for k in lanes(count):              # k stands for 16 consecutive indices
        ratio[k] = power[k] / noise[k]  # so these are vectors; scalars mix in freely

LLVM maps a vector to one AVX-512 register, two of AVX2 or four of NEON. A loop runs past `count` to the
next multiple of 16, so arrays are padded. Loads convert int8 to float.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rtmask.kernels.memory import pointer_to

LANES = 16
Vector = Any  # For annotations.

FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_INDEX = ir.IntType(64)
_FLAGS = ("contract", "nsz")


def define_type(name: str, llvm_type: Any) -> Any:
    """A numba type that is held as one LLVM value."""
    kind = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = kind  # numba's cache pickles types by name.
    register_model(kind)(lambda manager, instance: models.PrimitiveModel(manager, instance, llvm_type))
    return kind(name)


def define(function: Any, operands: tuple[Any, ...], result: Any, build: Callable[..., Any]) -> None:
    """Let kernels call `function`. `build(builder, *values)` emits it; numbers arrive as vectors."""

    def accepts(kind: Any, operand: Any) -> bool:
        return isinstance(kind, operand) if isinstance(operand, type | tuple) else kind == operand

    def typer(*kinds: Any) -> Any:
        return result if len(kinds) == len(operands) and all(map(accepts, kinds, operands)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widen(kind: Any, value: Any) -> Any:
            is_number = isinstance(kind, types.Integer | types.Float)
            return splat(builder, context.cast(builder, value, kind, types.float32)) if is_number else value

        return build(builder, *map(widen, signature.args, values))

    by_count = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda _: by_count[len(operands) - 1])
    lower_builtin(function, *operands)(lower)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTEGERS, list(order)))


def splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(FLOATS, None), value, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * LANES)


def arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=_FLAGS)


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), [value]
        )

    return build


vector = define_type("VectorType", FLOATS)
_choice = define_type("ChoiceType", ir.VectorType(ir.IntType(1), LANES))
_lane_index = define_type("LaneIndexType", _INDEX)
_NUMBER = types.Number


def _binary(function: Any, result: Any, build: Callable[..., Any]) -> None:
    for operands in ((vector, vector), (vector, _NUMBER), (_NUMBER, vector)):
        define(function, operands, result, build)


def _compare(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def kernel_only(doc: str) -> Any:
    """A function that exists only in kernels."""

    def function(*_: Any) -> Any:
        raise TypeError("only kernels can call this")

    function.__doc__ = doc
    return function


full = kernel_only("full(x): a vector with the number x in every lane.")
minimum = kernel_only("minimum(a, b), lane by lane.")
maximum = kernel_only("maximum(a, b), lane by lane.")
where = kernel_only("where(a < b, x, y): x in the lanes where the comparison holds, else y.")
sqrt = kernel_only("sqrt(x), lane by lane.")
total = kernel_only("total(x): the sum of the lanes.")
largest = kernel_only("largest(x): the greatest lane.")
from_bits = kernel_only("from_bits(x): the floats whose bit patterns are the integers x.")
exponent = kernel_only("exponent(x): floor(log2(x)) for positive, normal x.")
octave = kernel_only("octave(x): 2 ** exponent(x).")
floor = kernel_only("floor(x), lane by lane.")

for _operation, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _binary(getattr(operator, _operation), vector, arithmetic(_instruction))
    _binary(getattr(operator, f"i{_operation}"), vector, arithmetic(_instruction))
_binary(operator.lt, _choice, _compare("<"))
_binary(operator.gt, _choice, _compare(">"))
_binary(minimum, vector, _pick("<"))
_binary(maximum, vector, _pick(">"))
for _operands in ((vector, vector), (vector, _NUMBER), (_NUMBER, vector), (_NUMBER, _NUMBER)):
    define(where, (_choice, *_operands), vector, lambda builder, *values: builder.select(*values))


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, value: Any) -> Any:
        for half in (8, 4, 2, 1):
            value = combine(builder, value, shuffle(builder, value, value, [i ^ half for i in range(LANES)]))
        return builder.extract_element(value, ir.IntType(32)(0))

    return build


def _exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _INTEGERS), ir.Constant(_INTEGERS, [23] * LANES))
    return builder.sitofp(builder.sub(biased, ir.Constant(_INTEGERS, [127] * LANES)), FLOATS)


def _octave(builder: Any, value: Any) -> Any:
    bits = builder.and_(builder.bitcast(value, _INTEGERS), ir.Constant(_INTEGERS, [0xFF << 23] * LANES))
    return builder.bitcast(bits, FLOATS)


define(full, (_NUMBER,), vector, lambda _, value: value)
define(operator.neg, (vector,), vector, arithmetic("fneg"))
define(abs, (vector,), vector, _llvm("fabs"))
define(sqrt, (vector,), vector, _llvm("sqrt"))
define(floor, (vector,), vector, _llvm("floor"))
define(total, (vector,), types.float32, _reduce(arithmetic("fadd")))
define(largest, (vector,), types.float32, _reduce(_pick(">")))
define(exponent, (vector,), vector, _exponent)
define(octave, (vector,), vector, _octave)
define(from_bits, (vector,), vector, lambda b, value: b.bitcast(b.fptosi(value, _INTEGERS), FLOATS))


# Indexing


class _LanesType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("lanes", _lane_index)


@register_model(_LanesType)
class _LanesModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)])


@intrinsic
def lanes(_: Any, count: Any) -> Any:
    """Iterate over the indices 0 to `count`, 16 at a time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state = context.make_helper(builder, signature.return_type)
        state.next, state.stop = cgutils.alloca_once_value(builder, _INDEX(0)), values[0]
        return state._getvalue()

    return _LanesType()(types.intp), generate


@lower_builtin("iternext", _LanesType)
@iternext_impl(RefType.UNTRACKED)
def _next_lanes(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    state = context.make_helper(builder, signature.args[0], values[0])
    index = builder.load(state.next)
    result.set_valid(builder.icmp_signed("<", index, state.stop))
    result.yield_(index)
    builder.store(builder.add(index, _INDEX(LANES)), state.next)


@intrinsic
def at(_: Any, start: Any) -> Any:
    """The 16 indices from `start` on: `x[at(3)]` is x[3:19] as a vector."""
    return _lane_index(types.intp), lambda context, builder, signature, values: values[0]


def _shift(function: Any, instruction: str) -> None:
    @type_callable(function)
    def _(_: Any) -> Any:
        return lambda a, b: _lane_index if a == _lane_index and isinstance(b, types.Integer) else None

    @lower_builtin(function, _lane_index, types.Integer)
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        step = context.cast(builder, values[1], signature.args[1], types.intp)
        return getattr(builder, instruction)(values[0], step)


_shift(operator.add, "add")
_shift(operator.sub, "sub")


def _indexable(place: Any, index: Any) -> bool:
    contiguous = isinstance(place, types.CPointer) or (isinstance(place, types.Array) and place.is_c_contig)
    return contiguous and index == _lane_index and place.dtype in (types.float32, types.int8)


def _writable(place: Any, index: Any) -> bool:
    return _indexable(place, index) and place.dtype == types.float32 and getattr(place, "mutable", True)


def _lane_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """An array of several dimensions is indexed as if it were flat."""
    start = builder.gep(pointer_to(builder, context, signature.args[0], values[0]), [values[1]])
    return builder.bitcast(
        start, ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES).as_pointer()
    )


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    loaded = builder.load(_lane_pointer(context, builder, signature, values), align=1)
    return loaded if loaded.type == FLOATS else builder.sitofp(loaded, FLOATS)


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _lane_pointer(context, builder, signature, values), align=1)


type_callable(operator.getitem)(lambda _: lambda place, k: vector if _indexable(place, k) else None)
type_callable(operator.setitem)(
    lambda _: lambda place, k, value: types.none if _writable(place, k) and value == vector else None
)
for _place in (types.Buffer, types.CPointer):
    lower_builtin(operator.getitem, _place, _lane_index)(_load)
    lower_builtin(operator.setitem, _place, _lane_index, vector)(_store)
