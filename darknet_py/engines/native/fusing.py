"""From values to operations: arithmetic and 2x2 pooling join the kernel that feeds them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from darknet_py.engines.native.formula import Formula, Term
from darknet_py.engines.native.recording import Arithmetic, Convolve, Pool, Resample, Value

_LONGEST_FORMULA = 40  # terms; it bounds the time to compile one
_HALVING = Pool("max", (2, 2), (2, 2))


@dataclass(frozen=True)
class Operation:
    """`result` is the formula of `origin` and the operands, and then perhaps halved by pooling.

    The origin is computed on the way. Without one, the formula has only its operands.
    """

    result: Value
    origin: Value | None
    formula: Formula = Formula()
    operands: Sequence[Value] = ()
    halved: bool = False

    @property
    def sources(self) -> tuple[Value, ...]:
        """All that it reads: the origin's inputs, and then the operands."""
        return (*(self.origin.inputs if self.origin else ()), *self.operands)


@dataclass(eq=False)
class _Group:
    members: list[Value] = field(default_factory=list)  # the last to be computed comes first
    origin: Value | None = None


def fuse(outputs: Sequence[Value]) -> list[Operation]:
    """Return what the outputs need, in the order in which it was recorded."""
    readers = _readers(outputs)
    groups: dict[Value, _Group] = {}
    operations: dict[Value, Operation | _Group] = {}
    for value in sorted(readers, key=lambda value: -value.serial):
        group = None if value in outputs else _sole_group(value, readers[value], groups)
        if isinstance(value.action, Arithmetic):
            if group is None or len(group.members) == _LONGEST_FORMULA:
                group = operations[value] = _Group()
            group.members.append(value)
            groups[value] = group
        elif group and not group.origin and isinstance(value.action, Convolve | Resample):
            group.origin = value
        else:
            operations[value] = Operation(value, value)
    fused: dict[Value, Operation] = {}
    for value, found in reversed(operations.items()):
        fused[value] = _spelt_out(found) if isinstance(found, _Group) else found
        if isinstance(value.action, Pool) and value.action == _HALVING:
            (source,) = value.inputs
            if (
                len(readers[source]) == 1
                and source not in outputs
                and _halves(fused[source], value)
            ):
                fused[value] = replace(fused.pop(source), result=value, halved=True)
    return list(fused.values())


def _readers(outputs: Sequence[Value]) -> dict[Value, list[Value]]:
    readers: dict[Value, list[Value]] = defaultdict(list, {output: [] for output in outputs})
    waiting = list(readers)
    while waiting:
        for source in (reader := waiting.pop()).inputs:
            if source not in readers:
                waiting.append(source)
            readers[source].append(reader)
    return readers


def _sole_group(value: Value, readers: list[Value], groups: dict[Value, _Group]) -> _Group | None:
    """The group that has all of a value's readers, if there is one of its shape."""
    group, *others = {groups.get(reader) for reader in readers}
    return group if group and not others and group.members[0].shape == value.shape else None


def _spelt_out(group: _Group) -> Operation:
    members = group.members[::-1]
    inside = {*members, group.origin}
    operands = list(dict.fromkeys(x for one in members for x in one.inputs if x not in inside))
    numbered = [*filter(None, [group.origin]), *operands, *members]
    terms = []
    for member in members:
        assert isinstance(member.action, Arithmetic)
        given = (numbered.index(x) if isinstance(x, Value) else x for x in member.operands)
        terms.append(Term(member.action.name, tuple(given)))
    return Operation(members[-1], group.origin, Formula(tuple(terms)), operands)


def _halves(operation: Operation, pooled: Value) -> bool:
    """Whether a convolution's kernel can do this pooling, which it can where no window is cut."""
    if operation.origin is None or not isinstance(operation.origin.action, Convolve):
        return False
    whole = pooled.shape[2:] == tuple(n // 2 for n in operation.result.shape[2:])
    plain = operation.origin.action.convolution.window.groups == 1
    return whole and plain and not operation.operands and not operation.halved
