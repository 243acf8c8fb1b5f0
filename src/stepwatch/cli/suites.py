"""From the arguments that name a suite to what the flows take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli.output import tell_notes
from stepwatch.cli.values import SUITE_ENDINGS

if TYPE_CHECKING:
    from pathlib import Path

    from stepwatch.suite.cases import Case, CaseFilter
    from stepwatch.suite.schema import Suite


def selected(suite: str | None, to_run: bool = True, **chosen: Any) -> tuple[Suite, CaseFilter]:
    """What `options.cases` name. Further keywords are fields of `CaseFilter`."""
    from pathlib import Path

    from stepwatch.flows.plan.selecting import suite_at
    from stepwatch.suite.cases import CaseFilter

    selection = CaseFilter(**chosen)
    if selection.tags and suite and suite.isalnum() and suite != "catalogue" and not Path(suite).exists():
        raise click.UsageError(
            f"there is no suite {suite!r}. For several tags: --tags {selection.tags[-1]},{suite}"
        )
    return suite_at(suite, or_catalogue=bool(selection.tags) or not to_run), selection


def selected_cases(to_run: bool = True, **chosen: Any) -> list[Case]:
    """The cases that `options.cases` pick. It says why any was left out."""
    from stepwatch.flows.plan.selecting import select

    cases, notes = select(*selected(to_run=to_run, **chosen), to_run)
    tell_notes(notes)
    return cases


def judged(selection: Sequence[str], suite: str | None) -> tuple[list[str], Path | None]:
    """The series to judge and the suite of their checks, which may stand among them as it does for `run`."""
    from pathlib import Path

    files = [word for word in selection if word.endswith(SUITE_ENDINGS) and Path(word).is_file()]
    words = [word for word in selection if word not in files]
    return words, Path(suite or files[0]) if suite or files else None


def name_and_file(suite: str | None) -> tuple[str | None, Path | None]:
    """Of a suite that may be given by either."""
    if not (suite and suite.lower().endswith(SUITE_ENDINGS)):
        return suite, None
    from pathlib import Path

    from stepwatch.suite.load import load_suite

    return load_suite(Path(suite)).name, Path(suite)
