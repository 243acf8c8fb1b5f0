"""Profiles and their differences, for people and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from stepwatch.model.profile import COLLECTIVES, IDLE, UNATTRIBUTED, Difference, Profile, TimeChange
from stepwatch.model.ranks import StepParts, parts_to_json
from stepwatch.reports.ranks import ranks_table, straggler_sentence, why_sentence
from stepwatch.text import count, number, printable, shortened, table

_NAME_WIDTH = 80
_TITLES = {COLLECTIVES: "collectives, exposed"}


def profile_to_json(profile: Profile) -> dict[str, Any]:
    """A kernel's `seconds` are its sum over the whole profile; `seconds_per_step` is of one step on one device."""

    def timed(seconds: float | None) -> dict[str, float | None]:
        per_step = seconds * profile.scale if profile.steps and seconds is not None else None
        return {"seconds": seconds, "seconds_per_step": per_step}

    def listed(transfer: bool) -> list[dict[str, Any]]:
        entries = (
            {"name": k.name, "category": k.category, "calls": k.calls + k.calls_outside, **timed(k.seconds)}
            | {"seconds": k.seconds + k.seconds_outside}
            for k in profile.kernels
            if k.transfer == transfer
        )
        return list(entries)

    def by_origin(times: Mapping[str, float]) -> list[dict[str, Any]]:
        known = _longest_first(times) if profile.is_attributed else []
        return [{"name": name, **timed(seconds)} for name, seconds in known]

    return {
        "files": profile.files,
        "devices": profile.devices,
        "steps": profile.steps,
        **parts_to_json(profile.parts),
        "categories": [{"name": name, **timed(seconds)} for name, seconds in profile.categories.items()],
        "hidden_collectives": timed(profile.hidden_collectives),
        "passes": by_origin(profile.passes),
        "functions": by_origin(profile.functions),
        "kernels": listed(False),
        "transfers": listed(True),
        "warnings": [asdict(note) for note in profile.notes],
    }


def profile_text(profile: Profile, top: int) -> str:
    """Time by rank, by category, by pass and by source function, then the longest kernels."""
    scale, whole = profile.scale, sum(profile.categories.values()) or 1
    devices = count(profile.devices, "device")
    heading = (
        f"a step on one device, from {count(profile.steps, 'step')} on {devices}" if profile.steps else None
    )
    ordered = sorted(profile.categories.items(), key=lambda each: (each[0] == IDLE, -each[1]))
    rows = [[_TITLES.get(name, name), _ms(time * scale), f"{time / whole:.1%}"] for name, time in ordered]
    rows.append(["total", _ms(whole * scale), ""])
    if profile.hidden_collectives:
        rows.append(["collectives, behind compute", _ms(profile.hidden_collectives * scale), ""])
    busy = sum(kernel.seconds for kernel in profile.kernels) or 1
    kernels = [
        [
            _ms(k.seconds * scale),
            f"{k.seconds / busy:.1%}",
            f"{k.calls * scale:,.6g}",
            k.category,
            _short(k.name),
        ]
        for k in profile.kernels[:top]
    ]
    parts = [
        f"milliseconds {heading or f'in the whole profile, summed over {devices}'}",
        *_ranks(profile.parts, top, per_step=bool(profile.steps)),
        table([["category", "time", "share"], *rows], right=(1, 2)),
    ]
    if profile.is_attributed:
        for title, times in (("pass", profile.passes), ("function", profile.functions)):
            shown = [
                [_short(name), _ms(time * scale), f"{time / busy:.1%}"]
                for position, (name, time) in enumerate(_longest_first(times))
                if position < top or title == "pass" or name == UNATTRIBUTED
            ]
            parts.append(table([[title, "time", "share"], *shown], right=(1, 2)))
    parts.append(table([["time", "share", "calls", "category", "kernel"], *kernels], right=(0, 1, 2)))
    if len(profile.kernels) > top:
        parts.append(f"and {len(profile.kernels) - top:,} more")
    return "\n\n".join(parts)


def _ranks(parts: StepParts | None, top: int, per_step: bool = True) -> Iterator[str]:
    if parts:
        yield ranks_table(parts, top)
        if sentence := straggler_sentence(parts, per_step):
            yield printable(sentence)


def _longest_first(times: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(times.items(), key=lambda each: (each[0] == UNATTRIBUTED, -each[1]))


def difference_text(difference: Difference, top: int) -> str:
    """The categories and passes, then the functions and kernels that changed most either way."""
    categories = [
        [_TITLES.get(c.name, c.name), *_cells(c)] for c in difference.categories if c.before or c.after
    ]
    kernels = [
        [*_cells(k), k.status or "", k.category, _short(k.name)] for k in largest(difference.kernels, top)
    ]
    return "\n\n".join(
        [
            f"milliseconds {'a step on one device' if difference.per_step else 'in the whole profiles'}",
            table([["category", "before", "after", "change"], *categories], right=(1, 2, 3)),
            *_change_table("pass", difference.passes, len(difference.passes)),
            *_change_table("function", difference.functions, top),
            table([["before", "after", "change", "", "category", "kernel"], *kernels], right=(0, 1, 2)),
            *_balance(difference),
        ]
    )


def diff_page(difference: Difference, top: int) -> str:
    """With each rank's step after the change, and last the sentence on its cause."""
    parts = [difference_text(difference, top)]
    if slowdown := difference.slowdown:
        if len(slowdown.after.ranks) > 1:
            parts += ["after the change:", *_ranks(slowdown.after, top)]
        parts += map(printable, filter(None, [why_sentence(slowdown)]))
    return "\n\n".join(parts)


def _change_table(title: str, changes: Sequence[TimeChange], top: int) -> Iterator[str]:
    """The largest changes, and then the time that could not be attributed, with its share of each side."""
    if not changes:
        return
    known = [change for change in changes if change.name != UNATTRIBUTED]
    rows = [[_short(change.name), *_cells(change)] for change in largest(known, top)]
    for rest in (change for change in changes if change.name == UNATTRIBUTED):
        before = rest.before / (sum(change.before for change in changes) or 1)
        after = rest.after / (sum(change.after for change in changes) or 1)
        rows.append([f"{UNATTRIBUTED} ({before:.1%} → {after:.1%})", *_cells(rest)])
    yield table([[title, "before", "after", "change"], *rows], right=(1, 2, 3))


def largest(changes: Sequence[TimeChange], top: int) -> list[TimeChange]:
    """The changes that are largest either way, in their order."""
    kept = set(sorted(changes, key=lambda change: -abs(change.gained))[:top])
    return [change for change in changes if change in kept]


def _balance(difference: Difference) -> Iterator[str]:
    """The change in step time, and how much of it is the devices' work or a known cause."""
    if not difference.step_time or difference.unexplained is None:
        return
    before, after = difference.step_time
    what = "step time" if difference.per_step else "wall time"
    change = f"{what} {_ms(before)} → {_ms(after)} ({_signed(after - before)})"
    slowdown = difference.slowdown
    if not (slowdown and slowdown.cause and slowdown.cause.part in ("input", "host")):
        work = _signed(after - before - difference.unexplained)
        change += f": the devices' work explains {work}, and {_signed(difference.unexplained)} is unexplained"
    yield change


def _cells(change: TimeChange) -> list[str]:
    return [_ms(change.before), _ms(change.after), _signed(change.gained)]


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.3f}" if seconds < 1 else number(seconds * 1000)


def _signed(seconds: float) -> str:
    return ("-" if seconds < 0 else "+") + _ms(abs(seconds))


def _short(name: str) -> str:
    name = name.removeprefix("void ").replace("at::native::", "").replace("(anonymous namespace)::", "")
    return shortened(name, _NAME_WIDTH)
