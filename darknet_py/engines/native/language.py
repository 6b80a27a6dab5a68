"""The small typed language that kernels are written in. Using its values emits LLVM's IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

import numpy as np
from llvmlite import ir

_F32, _I8, _I32, _I64 = ir.FloatType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
_VOID, _POINTER = ir.VoidType(), ir.PointerType()
_FUSABLE = ["contract"]  # a product and a sum may become one instruction, and nothing else changes
_builder: ContextVar[Any] = ContextVar("builder")

P = TypeVar("P", bound="Pointer")


def _emit() -> Any:
    return _builder.get()


def _intrinsic(name: str, result: Any, *arguments: Any) -> Any:
    module, signature = _emit().module, ir.FunctionType(result, [one.type for one in arguments])
    return _emit().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


class Flag:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __and__(self, other: Flag) -> Flag:
        return Flag(_emit().and_(self.value, other.value))

    def __invert__(self) -> Flag:
        return Flag(_emit().not_(self.value))

    def pick(self, if_set: P, otherwise: P) -> P:
        return type(if_set)(_emit().select(self.value, if_set.value, otherwise.value))


class Int:
    """A 64-bit integer. Division is for those that are not negative."""

    def __init__(self, value: Any) -> None:
        self.value: Any = _I64(value) if isinstance(value, int) else getattr(value, "value", value)

    def __add__(self, other: Int | int) -> Int:
        return Int(_emit().add(self.value, Int(other).value, flags=["nsw"]))

    def __sub__(self, other: Int | int) -> Int:
        return Int(_emit().sub(self.value, Int(other).value, flags=["nsw"]))

    def __mul__(self, other: Int | int) -> Int:
        return Int(_emit().mul(self.value, Int(other).value, flags=["nsw"]))

    def __floordiv__(self, other: Int | int) -> Int:
        return Int(_emit().udiv(self.value, Int(other).value))

    def __mod__(self, other: Int | int) -> Int:
        return Int(_emit().urem(self.value, Int(other).value))

    def __lt__(self, other: Int | int) -> Flag:
        return Flag(_emit().icmp_signed("<", self.value, Int(other).value))

    def __gt__(self, other: Int | int) -> Flag:
        return Int(other) < self

    def equals(self, other: Int) -> Flag:
        return Flag(_emit().icmp_signed("==", self.value, other.value))

    def is_index_in(self, length: Int) -> Flag:
        return Flag(_emit().icmp_unsigned("<", self.value, length.value))

    def at_most(self, other: Int | int) -> Int:
        return Int(_emit().select((self < other).value, self.value, Int(other).value))

    def at_least(self, other: Int | int) -> Int:
        return Int(_emit().select((self > other).value, self.value, Int(other).value))

    def as_floats(self, lanes: int) -> Vector:
        return _spread(_emit().sitofp(self.value, _F32), lanes)


class Vector:
    """Some floats. A Python number stands for a vector that is full of it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.lanes: int = value.type.count

    @classmethod
    def full(cls, number: float, lanes: int) -> Vector:
        return cls(ir.Constant(ir.VectorType(_F32, lanes), [float(np.float32(number))] * lanes))

    def _like(self, other: Vector | float) -> Any:
        return (other if isinstance(other, Vector) else Vector.full(other, self.lanes)).value

    def __add__(self, other: Vector | float) -> Vector:
        return Vector(_emit().fadd(self.value, self._like(other), flags=_FUSABLE))

    def __sub__(self, other: Vector | float) -> Vector:
        return Vector(_emit().fsub(self.value, self._like(other), flags=_FUSABLE))

    def __mul__(self, other: Vector | float) -> Vector:
        return Vector(_emit().fmul(self.value, self._like(other), flags=_FUSABLE))

    def __truediv__(self, other: Vector | float) -> Vector:
        return Vector(_emit().fdiv(self.value, self._like(other)))

    def where(self, test: str, limit: Vector | float, then: Vector, otherwise: Vector) -> Vector:
        """Lane by lane, `then` if `self test limit` holds. No test holds for a NaN."""
        holds = _emit().fcmp_ordered(test, self.value, self._like(limit))
        return Vector(_emit().select(holds, then.value, otherwise.value))

    def maximum(self, other: Vector) -> Vector:
        """The larger, or `other` if either is NaN."""
        return self.where(">", other, self, other)

    def minimum(self, other: Vector) -> Vector:
        """The smaller, or `other` if either is NaN."""
        return self.where("<", other, self, other)

    def maximum_or_nan(self, other: Vector) -> Vector:
        return self.where("==", self, self.maximum(other), self)

    def all_at_most(self, limit: Vector) -> Flag:
        holds = _emit().fcmp_ordered("<=", self.value, limit.value)
        mask = _emit().bitcast(holds, ir.IntType(self.lanes))
        return Flag(_emit().icmp_unsigned("==", mask, mask.type(-1)))

    def bits_shifted(self, left: int) -> Vector:
        integers = ir.VectorType(_I32, self.lanes)
        shifted = _emit().shl(_emit().bitcast(self.value, integers), integers([left] * self.lanes))
        return Vector(_emit().bitcast(shifted, self.value.type))

    def reordered(self, lanes: Sequence[int]) -> Vector:
        order = ir.VectorType(_I32, len(lanes))(list(lanes))
        return Vector(_emit().shuffle_vector(self.value, self.value, order))


def _spread(number: Any, lanes: int) -> Vector:
    first = _emit().insert_element(ir.VectorType(_F32, lanes)(None), number, _I32(0))
    return Vector(first).reordered([0] * lanes)


class Pointer:
    """The address of an array. Offsets count its elements."""

    element: ClassVar[Any] = _I8

    def __init__(self, value: Any) -> None:
        is_number = isinstance(value, Int)
        self.value: Any = _emit().inttoptr(value.value, _POINTER) if is_number else value

    def __add__(self: P, offset: Int | int) -> P:
        if isinstance(offset, int) and not offset:
            return self
        return type(self)(_emit().gep(self.value, [Int(offset).value], source_etype=self.element))

    def _load(self, offset: Int | int, kind: Any, align: int) -> Any:
        return _emit().load((self + offset).value, typ=kind, align=align)

    def prefetch(self) -> None:
        """Ask for this cache line in the second level. Any address will do."""
        _intrinsic("llvm.prefetch.p0", _VOID, self.value, _I32(0), _I32(2), _I32(1))


class FloatPointer(Pointer):
    element = _F32

    def vector(self, offset: Int | int, lanes: int) -> Vector:
        return Vector(self._load(offset, ir.VectorType(_F32, lanes), 4))

    def broadcast(self, offset: Int | int, lanes: int) -> Vector:
        return _spread(self._load(offset, _F32, 4), lanes)

    def __setitem__(self, offset: Int | int, vector: Vector) -> None:
        _emit().store(vector.value, (self + offset).value, align=4)


class BytePointer(Pointer):
    def vector(self, offset: Int | int, lanes: int) -> Vector:
        raw = self._load(offset, ir.VectorType(_I8, lanes), 1)
        return Vector(_emit().uitofp(raw, ir.VectorType(_F32, lanes)))


class Table(Pointer):
    """Unsigned 32-bit integers."""

    element = _I32

    def __getitem__(self, offset: Int | int) -> Int:
        return Int(_emit().zext(self._load(offset, _I32, 4), _I64))


class Words(Pointer):
    """64-bit integers."""

    element = _I64

    def __getitem__(self, offset: Int | int) -> Int:
        return Int(self._load(offset, _I64, 8))

    def latest(self) -> Int:
        """Read a counter, and with it all that its writers had written before."""
        return Int(_emit().load_atomic(self.value, "acquire", 8, typ=_I64))

    def fetch_and_add(self, amount: Int | int) -> Int:
        return Int(_emit().atomic_rmw("add", self.value, Int(amount).value, "acq_rel"))


def _slot(kind: Any) -> Any:
    with _emit().goto_entry_block():
        slot = _emit().alloca(kind)
    slot.type = _POINTER
    return slot


class Variable:
    """A vector that changes in a loop. It ends up in a register."""

    def __init__(self, initial: Vector) -> None:
        self._kind, self._slot = initial.value.type, _slot(initial.value.type)
        self.set(initial)

    def get(self) -> Vector:
        return Vector(_emit().load(self._slot, typ=self._kind))

    def set(self, vector: Vector) -> None:
        _emit().store(vector.value, self._slot)


class Counter:
    """An integer that changes in a loop."""

    def __init__(self, initial: Int | int) -> None:
        self._slot = _slot(_I64)
        self.set(initial)

    def get(self) -> Int:
        return Int(_emit().load(self._slot, typ=_I64))

    def set(self, value: Int | int) -> None:
        _emit().store(Int(value).value, self._slot)


@contextmanager
def when(condition: Flag) -> Iterator[None]:
    with _emit().if_then(condition.value):
        yield


class Repetition:
    """A loop that runs until `stop_if` ends it."""

    def __init__(self) -> None:
        self.start, self.after = _emit().append_basic_block(), _emit().append_basic_block()

    def stop_if(self, condition: Flag) -> None:
        following = _emit().append_basic_block()
        _emit().cbranch(condition.value, self.after, following)
        _emit().position_at_end(following)


@contextmanager
def repeat() -> Iterator[Repetition]:
    repetition = Repetition()
    _emit().branch(repetition.start)
    _emit().position_at_end(repetition.start)
    yield repetition
    _emit().branch(repetition.start)
    _emit().position_at_end(repetition.after)


@contextmanager
def loop(start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
    """As `for index in range(start, stop, step)`, for a range that is never empty."""
    counter = Counter(start)
    with repeat() as repetition:
        yield (index := counter.get())
        counter.set(index + step)
        repetition.stop_if(~(counter.get() < stop))


@contextmanager
def loop_if_any(start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
    with when(Int(start) < stop), loop(start, stop, step) as index:
        yield index


def call(function: Int, *arguments: Int | Pointer) -> None:
    values = [argument.value for argument in arguments]
    signature = ir.FunctionType(_VOID, [value.type for value in values])
    _emit().call(_emit().inttoptr(function.value, signature.as_pointer()), values)


def relax(family: str) -> None:
    """Tell the processor that this thread is only waiting."""
    if family == "x86_64":
        _intrinsic("llvm.x86.sse2.pause", _VOID)
    elif family == "aarch64":
        _intrinsic("llvm.aarch64.isb", _VOID, _I32(15))


@contextmanager
def denormals_flushed(family: str) -> Iterator[None]:
    """Within the block, this thread takes tiny floats for zero. They are a hundred times slower."""
    if family == "x86_64":
        saved, changed = _slot(_I32), _slot(_I32)
        _intrinsic("llvm.x86.sse.stmxcsr", _VOID, saved)
        _emit().store(_emit().or_(_emit().load(saved, typ=_I32), _I32(0x8040)), changed)
        _intrinsic("llvm.x86.sse.ldmxcsr", _VOID, changed)
        yield
        _intrinsic("llvm.x86.sse.ldmxcsr", _VOID, saved)
    elif family == "aarch64":
        saved = _intrinsic("llvm.aarch64.get.fpcr", _I64)
        _intrinsic("llvm.aarch64.set.fpcr", _VOID, _emit().or_(saved, _I64(1 << 24)))
        yield
        _intrinsic("llvm.aarch64.set.fpcr", _VOID, saved)
    else:
        yield


class Function:
    """A kernel that is being written: `number = name(words, task)`."""

    def __init__(self, name: str) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(_I64, [_POINTER, _I64]), name)
        function.attributes.add("nounwind")
        self.words, self.task = Words(function.args[0]), Int(function.args[1])
        self.result = Int(0)
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._builder.branch(body := function.append_basic_block())
        self._builder.position_at_end(body)

    @contextmanager
    def writing(self) -> Iterator[None]:
        token = _builder.set(self._builder)
        try:
            yield
            self._builder.ret(self.result.value)
        finally:
            _builder.reset(token)
