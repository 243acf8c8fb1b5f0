"""A compiled XLA module, as an xplane embeds it: its instructions in the order they run, and where each came from.

The field numbers are those of XLA's `hlo.proto` and `xla_data.proto`.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from stepwatch.model.profile import BACKWARD, FORWARD, NO_GRADIENT, OPTIMISER, RECOMPUTATION, Origin
from stepwatch.readers.bytes.protobuf import Data, by_number, fields, varint

Span = tuple[int, int]

_CALLERS = ("while", "call", "conditional", "async-start")
"""Opcodes whose computations run as kernels of their own, unlike those of a fusion or a reduction."""
_PASS_MARKS = (("rematted_computation", RECOMPUTATION), ("transpose(", BACKWARD), ("jvp(", FORWARD))
"""What JAX's transformations write into an operation's name. The first that is found decides."""
_XLA_RECOMPUTED = re.compile(r"\.remat\d*\b")
_DEEPEST_CALL = 100


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: str
    target: str
    """The function that a custom call calls."""
    code: Hashable
    """What it computes. Fusions that are equal in this may share one kernel."""
    origin: Origin


@dataclass(frozen=True)
class _Raw:
    """An instruction as it is stored."""

    name: str
    opcode: str
    target: str
    shape: bytes
    op_name: str
    function: str | None
    called: list[int]


def instructions(data: Data, span: Span) -> list[Instruction]:
    """Those of an HloProto that run on the device, in order. The body of a loop stands there once."""
    module = _Module(data, by_number(data, *span)[1])
    ordered = list(module.walk(module.entry, outer_pass=None, depth=0))
    # Outside the gradient, what runs after it has begun is the update of the weights.
    outside = FORWARD if any(marked == BACKWARD for _, marked in ordered) else NO_GRADIENT
    found = []
    for raw, marked in ordered:
        if marked == BACKWARD:
            outside = OPTIMISER
        training_pass = marked or (outside if raw.op_name else None)
        fused = module.in_order(raw.called[0]) if raw.opcode == "fusion" and raw.called else []
        # A fusion that the compiler left without a source takes that of its last instruction that has one.
        function = next((each.function for each in (raw, *reversed(fused)) if each.function), None)
        code = tuple(sorted((each.opcode, each.shape) for each in fused)) or raw.name
        found.append(Instruction(raw.name, raw.opcode, raw.target, code, Origin(training_pass, function)))
    return found


class _Module:
    def __init__(self, data: Data, span: Span) -> None:
        self._data = data
        parts = by_number(data, *span)
        self.entry = parts[6][0]
        self._functions = _functions_of_frames(data, parts[17])
        self._computations = {by_number(data, *each)[5][0]: each for each in _repeated(data, span, 3)}
        schedules = (by_number(data, *each) for each in _repeated(data, parts[7], 1))
        self._schedules = {each[1][0]: _packed(data, by_number(data, *each[2])[1]) for each in schedules}
        self._walked: set[int] = set()

    def walk(self, computation: int, outer_pass: str | None, depth: int) -> Iterator[tuple[_Raw, str | None]]:
        """Each instruction with the pass that its name marks, or else that of the loop or call around it."""
        if computation in self._walked or depth > _DEEPEST_CALL:
            return
        self._walked.add(computation)
        for raw in self.in_order(computation):
            marked = _marked_pass(raw) or outer_pass
            yield raw, marked
            if raw.opcode in _CALLERS:
                for called in raw.called:
                    yield from self.walk(called, marked, depth + 1)

    def in_order(self, computation: int) -> list[_Raw]:
        spans = _repeated(self._data, self._computations.get(computation, (0, 0)), 2)
        # Newer schedules put the computation's own id in the upper half of each instruction's.
        by_id = {number & 0xFFFFFFFF: raw for number, raw in map(self._instruction, spans)}
        order = (number & 0xFFFFFFFF for number in self._schedules.get(computation, by_id))
        return [by_id[number] for number in order if number in by_id]

    def _instruction(self, span: Span) -> tuple[int, _Raw]:
        data = self._data
        parts = by_number(data, *span)
        about = by_number(data, *parts[7])
        file = _text(data, about[3]).rpartition("/")[2]
        return parts[35][0], _Raw(
            name=_text(data, parts[1]),
            opcode=_text(data, parts[2]),
            target=_text(data, parts[28]),
            shape=data[slice(*parts[3])],
            op_name=_text(data, about[2]),
            function=self._functions.get(about[15][0]) or file or None,
            called=_packed(data, parts[38]),
        )


def _marked_pass(raw: _Raw) -> str | None:
    if _XLA_RECOMPUTED.search(raw.name):
        return RECOMPUTATION
    return next((name for mark, name in _PASS_MARKS if mark in raw.op_name), None)


def _functions_of_frames(data: Data, index: Span) -> dict[int, str]:
    """`file.py:function` by the id of a stack frame. Every table of a StackFrameIndexProto counts from 1."""
    files, names = (
        {key: _text(data, span) for key, span in enumerate(_repeated(data, index, table), 1)}
        for table in (1, 2)
    )
    places = {}
    for key, span in enumerate(_repeated(data, index, 3), 1):
        place = by_number(data, *span)
        file, name = files.get(place[1][0], ""), names.get(place[2][0], "")
        places[key] = f"{file.rpartition('/')[2]}:{name.replace('.<locals>', '')}"
    frames = enumerate(_repeated(data, index, 4), 1)
    return {key: places.get(by_number(data, *span)[1][0], "") for key, span in frames}


def _repeated(data: Data, message: Span, number: int) -> Iterator[Span]:
    return ((start, end) for each, start, end in fields(data, *message) if each == number)


def _packed(data: Data, span: Span) -> list[int]:
    numbers, (at, end) = [], span
    while at < end:
        number, at = varint(data, at)
        numbers.append(number)
    return numbers


def _text(data: Data, span: Span) -> str:
    return data[span[0] : span[1]].decode(errors="replace")
