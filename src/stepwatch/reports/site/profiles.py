"""Profiles, their differences and the ranks' parts as the site's scripts read them."""

from dataclasses import asdict
from typing import Any

from stepwatch.model.profile import Difference, Profile
from stepwatch.model.ranks import Slowdown, StepParts
from stepwatch.reports.ranks import evidence_of, parts_shown, some_ranks, straggler_sentence, why_sentence
from stepwatch.reports.terminal.profiles import largest

_KERNELS, _RANKS = 8, 16


def difference_data(difference: Difference) -> dict[str, Any]:
    return {
        "perStep": difference.per_step,
        "categories": [asdict(each) for each in difference.categories if each.before or each.after],
        "passes": [asdict(each) for each in difference.passes],
        "functions": [asdict(each) for each in largest(difference.functions, _KERNELS)],
        "kernels": [asdict(each) | {"status": each.status} for each in largest(difference.kernels, _KERNELS)],
        "unexplained": difference.unexplained,
        "runs": difference.runs,
        "slowdown": difference.slowdown and slowdown_data(difference.slowdown),
        "notes": [note.message for note in difference.notes],
    }


def profile_data(profile: Profile) -> dict[str, Any]:
    """In seconds a step on one device, where the profile knows its steps."""
    categories = sorted(profile.categories.items(), key=lambda category: -category[1])
    return {
        "perStep": bool(profile.steps),
        "ranks": profile.parts and _parts_data(profile.parts),
        "categories": [(name, seconds * profile.scale) for name, seconds in categories if seconds],
        "kernels": [
            (each.name, each.category, each.seconds * profile.scale) for each in profile.kernels[:_KERNELS]
        ],
        "notes": [note.message for note in profile.notes],
    }


def slowdown_data(slowdown: Slowdown) -> dict[str, Any]:
    """What `slowdownParts` draws."""
    return {
        "why": why_sentence(slowdown),
        "evidence": evidence_of(slowdown),
        "before": _parts_data(slowdown.before),
        "after": _parts_data(slowdown.after),
    }


def _parts_data(parts: StepParts) -> dict[str, Any]:
    shown = parts_shown(parts)
    return {
        "parts": list(shown.items()),
        "ranks": [
            {"rank": each.rank, "node": each.node, "seconds": [getattr(each, name) for name in shown]}
            for each in some_ranks(parts, _RANKS)
        ],
        "count": len(parts.ranks),
        "straggler": parts.straggler and parts.straggler.rank,
        "sentence": straggler_sentence(parts),
    }
