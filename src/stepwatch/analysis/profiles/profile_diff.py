"""Which kernels and categories account for a change."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from stepwatch.analysis.profiles.slowdowns import slowdown_between
from stepwatch.model.profile import ATTENTION, GEMM, IDLE, Difference, Kernel, Profile, TimeChange
from stepwatch.model.run import Note

_NUMBERING = (
    (r"(?: \[clone \.kd\]|\.kd)$", ""),
    (r"(?:\.(?:\d+|clone|remat\d*)|__?\d+(?:d\d*e?)*)+$", ""),
)
"""What a compiler appends: `fusion.123`, `loop_add_fusion_7`, `triton_poi_fused_add_0d1d`."""
_TILES = (
    (r"_(?:UserArgs_)?MT\d+x\d+.*", ""),  # Tensile: all after the macro tile is tuning
    (r"^(nvjet_\w+?)_\d+x\d+.*_([TN]{3})$", r"\1_\2"),
    (
        r"_?(?:(?:tile|warpgroup|warp|cga|tensor|cluster)(?:size)?|stages?_?|sliced|[sh](?=\d{3,5}gemm))\d+(?:x\d+)*",
        "",
    ),
    (r"_(?:BLOCK|GROUP|SPLIT|NUM|num)(?:_[A-Za-z]+)*?_\d+|_?\d+(?:x\d+)+|_align\d+", ""),
    (r"(?<=[<, (])\d+[ul]*(?=[,>])", "N"),
)
"""What an autotuner chooses. It is dropped only from matrix multiplications and attention."""


@lru_cache(maxsize=100_000)
def family(kernel: Kernel) -> str:
    """A kernel's name without what changes from one compilation to the next."""
    name = kernel.name
    for pattern, replacement in (*(_TILES if kernel.category in (GEMM, ATTENTION) else ()), *_NUMBERING):
        name = re.sub(pattern, replacement, name)
    return name or kernel.name


def difference(
    before: Profile,
    after: Profile,
    medians: tuple[float, float] | None = None,
    runs: tuple[str, str] | None = None,
) -> Difference:
    """What changed, per step where both profiles know their steps. `medians` are the `runs`' own step times."""
    per_step = bool(before.steps and after.steps)
    scales = (before.scale, after.scale) if per_step else (1.0, 1.0)
    families: dict[tuple[str, str], tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
    for side, profile in enumerate((before, after)):
        for kernel in (kernel for kernel in profile.kernels if kernel.calls):
            families[family(kernel), kernel.category][side].append(kernel)
    kernels = [_change(*key, *sides, scales) for key, sides in families.items()]
    categories = _changes(before.categories, after.categories, scales)
    attributed = before.is_attributed and after.is_attributed
    step_time = medians if per_step and medians else None
    if step_time is None and IDLE in before.categories and IDLE in after.categories:
        step_time = sum(each.before for each in categories), sum(each.after for each in categories)
    explained = sum(each.gained for each in categories if each.name != IDLE)
    notes = [*before.notes, *after.notes]
    if before.is_attributed != after.is_attributed:
        message = (
            "Only one profile tells where its kernels come from, so the other may count attention as gemm or other. "
            "Compare two .xplane.pb files."
        )
        notes.append(Note("one-side-attributed", message))
    if not per_step:
        message = "A profile marks no steps, so these are totals. Give --steps unless both are equally long."
        notes.append(Note("no-steps", message))
    slowdown = None
    if before.parts and after.parts and per_step:
        slowdown = slowdown_between(before.parts, after.parts, medians, runs)
    return Difference(
        kernels=tuple(sorted(kernels, key=lambda each: (-each.gained, each.name))),
        categories=categories,
        passes=_changes(before.passes, after.passes, scales) if attributed else (),
        functions=_changes(before.functions, after.functions, scales) if attributed else (),
        per_step=per_step,
        step_time=step_time,
        unexplained=step_time and step_time[1] - step_time[0] - explained,
        slowdown=slowdown,
        runs=runs,
        notes=tuple(dict.fromkeys(notes)),
    )


def _changes(
    before: Mapping[str, float], after: Mapping[str, float], scales: tuple[float, float]
) -> tuple[TimeChange, ...]:
    """Most time gained first."""
    changes = (
        TimeChange(name, name, before.get(name, 0) * scales[0], after.get(name, 0) * scales[1], 1, 1)
        for name in dict.fromkeys([*before, *after])
    )
    return tuple(sorted(changes, key=lambda each: -each.gained))


def _change(
    name: str, category: str, before: list[Kernel], after: list[Kernel], scales: tuple[float, float]
) -> TimeChange:
    """Numbers are given out afresh by each compilation, so kernels of one family can only be compared together."""
    shown = (after or before)[0].name if max(len(before), len(after)) == 1 else f"{name}*"
    sides = list(zip((before, after), scales, strict=True))
    seconds = [sum(kernel.seconds for kernel in side) * scale for side, scale in sides]
    calls = [sum(kernel.calls for kernel in side) * scale for side, scale in sides]
    return TimeChange(shown, category, *seconds, *calls)
