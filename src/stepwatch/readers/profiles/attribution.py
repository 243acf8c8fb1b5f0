"""Which instruction of a compiled module launched a kernel.

Usually the profiler says so. But XLA launches most GPU kernels as CUDA or HIP graphs, "command buffers", and then
names only the buffer. Its kernels still run in the module's order, so they are found by their place in it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from stepwatch.model.profile import Origin
from stepwatch.readers.profiles.hlo import Instruction
from stepwatch.readers.profiles.timeline import Numbers

UNKNOWN = Origin()
_LIBRARY_OPCODES = re.compile("custom-call|all-|reduce-scatter|collective-|ragged-all")
_COPY = re.compile("(?i)memset|memcpy|fillBuffer|copyBuffer")
_LIBRARIES = (
    ("collective", re.compile("(?i)[nr]ccl|all-|reduce-scatter|collective-")),
    ("attention", re.compile("(?i)cudnn|fmha|attn|flash")),
    ("matmul", re.compile("(?i)blas|gemm|nvjet|Cijk_|cutlass|xmma|splitK")),
)
"""What both a library's kernels and the calls that launch them are named like."""


class Attribution:
    """For one module. `kernel_names` are those of the whole profile."""

    def __init__(self, instructions: Sequence[Instruction], kernel_names: Collection[str]) -> None:
        self._by_name = {each.name: each for each in instructions}
        # XLA names a kernel that it generates after the first of the equal fusions that share it.
        numbers = Numbers()
        codes = [numbers[each.code] for each in instructions]
        by_kernel = {
            re.sub(r"\W", "_", each.name): code for each, code in zip(instructions, codes, strict=True)
        }
        plain = {name: name.removesuffix(".kd") for name in kernel_names}  # ROCm's suffix
        self._code_of_kernel = {name: by_kernel[plain[name]] for name in plain if plain[name] in by_kernel}
        generated = set(self._code_of_kernel.values())
        self._codes: list[int] = []
        self._generated: list[Instruction] = []
        self._calls_before: list[list[Instruction]] = [[]]
        """The library calls before each generated kernel, and after the last."""
        self._places: dict[int, list[int]] = defaultdict(list)
        for each, code in zip(instructions, codes, strict=True):
            if code in generated:
                self._places[code].append(len(self._generated))
                self._codes.append(code)
                self._generated.append(each)
                self._calls_before.append([])
            elif _LIBRARY_OPCODES.match(each.opcode) and not each.opcode.endswith("-done"):
                self._calls_before[-1].append(each)
        self._buffers: dict[tuple[str, ...], list[Origin]] = {}

    def of_instruction(self, name: str) -> Origin:
        instruction = self._by_name.get(name)
        return instruction.origin if instruction else UNKNOWN

    def of_command_buffer(self, kernels: tuple[str, ...]) -> list[Origin]:
        """The origin of each kernel of one launch, as far as all the places at which they fit agree on it."""
        if kernels not in self._buffers:
            fits = [self._from_place(kernels, start) for start in self._starts(kernels)]
            origins = [_agreed(each) for each in zip(*fits, strict=True)]
            self._buffers[kernels] = origins or [self._by_name_alone(kernel) for kernel in kernels]
        return self._buffers[kernels]

    def _starts(self, kernels: Sequence[str]) -> list[int]:
        codes = [self._code_of_kernel[kernel] for kernel in kernels if kernel in self._code_of_kernel]
        candidates = self._places[codes[0]] if codes else []
        return [start for start in candidates if self._codes[start : start + len(codes)] == codes]

    def _from_place(self, kernels: Sequence[str], place: int) -> list[Origin]:
        origins: list[Origin] = []
        library_kernels: list[str] = []
        for kernel in kernels:
            if kernel in self._code_of_kernel:
                origins += _of_library_kernels(library_kernels, self._calls_before[place])
                origins.append(self._generated[place].origin)
                library_kernels, place = [], place + 1
            else:
                library_kernels.append(kernel)
        return origins + _of_library_kernels(library_kernels, self._calls_before[place])

    def _by_name_alone(self, kernel: str) -> Origin:
        """For kernels that ran in another order, as they may on several streams."""
        places = self._places.get(self._code_of_kernel.get(kernel, -1), [])
        return _agreed(self._generated[place].origin for place in places)


def _of_library_kernels(kernels: Sequence[str], calls: Sequence[Instruction]) -> list[Origin]:
    """Within each library they pair up in order. A call may launch several, and then the calls must agree."""
    origins = [UNKNOWN] * len(kernels)
    positions = defaultdict(list)
    for position, kernel in enumerate(kernels):
        if not _COPY.search(kernel):
            positions[_library(kernel)].append(position)
    for library, own in positions.items():
        callers = [call.origin for call in calls if _library(f"{call.opcode} {call.target}") == library]
        if len(callers) != len(own):
            callers = [_agreed(callers or (call.origin for call in calls))] * len(own)
        for position, origin in zip(own, callers, strict=True):
            origins[position] = origin
    return origins


def _library(name: str) -> str | None:
    return next((library for library, pattern in _LIBRARIES if pattern.search(name)), None)


def _agreed(origins: Iterable[Origin]) -> Origin:
    """The pass and the function, each only if it is the same in all."""
    distinct = set(origins)
    passes, functions = {each.training_pass for each in distinct}, {each.function for each in distinct}
    return Origin(
        passes.pop() if len(passes) == 1 else None, functions.pop() if len(functions) == 1 else None
    )
