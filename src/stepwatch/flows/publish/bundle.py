"""One archive with all that an upstream bug report needs, and no secret."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.judge import profiles
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.masking import Masker
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.verdict import Verdict, verdict_to_json
from stepwatch.model.wire import JSON_FORMAT, run_to_json
from stepwatch.readers.bytes.sources import InputFile, sources
from stepwatch.readers.bytes.unpacking import unpacked_name
from stepwatch.reports.ci.bundle import cover_page


def bundle(words: Sequence[str], output: Path, workspace: Workspace) -> list[Note]:
    """Write the archive of the selected regressions. Returns what could not be put in it."""
    checked = check(words, workspace=workspace)
    verdicts = [verdict for verdict in checked.verdicts if verdict.verdict == "regressed"]
    if not verdicts:
        raise UserError("There is no open regression to bundle. `stepwatch check` shows each case's verdict.")
    runs = {verdict.name: _runs(verdict, workspace) for verdict in verdicts}
    every = {run.id: run for sides in runs.values() for run in sides.values()}
    listed = [os.environ.get(name, "") for run in every.values() for name in run.control.secrets]
    masker = Masker(os.environ, listed)
    notes: list[Note] = []
    draft = output.with_name(f".{output.name}.{os.getpid()}")
    with ExitStack() as stack:
        stack.callback(draft.unlink, missing_ok=True)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:

            def add(name: str, blocks: Iterable[bytes]) -> None:
                with archive.open(name, "w", force_zip64=True) as member:
                    member.writelines(masker.blocks(blocks))

            add("README.txt", [cover_page(verdicts, checked.open_incidents, runs).encode(errors="replace")])
            add("verdicts.json", [_json({"verdicts": list(map(verdict_to_json, verdicts))})])
            for run in every.values():
                add(f"runs/{run.id}/run.json", [_json(run_to_json(run))])
                files = list(_files(run, stack))
                for name, source in files:
                    add(f"runs/{run.id}/{unpacked_name(name)}", source.blocks(notes))
                if not files:
                    notes.append(
                        Note(
                            "no-logs", f"The logs of run {run.id} are not on this machine, and are left out."
                        )
                    )
        draft.replace(output)
    return notes


def _runs(verdict: Verdict, workspace: Workspace) -> dict[str, RunInfo]:
    with workspace.open_store() as store:
        named = {"last good": verdict.last_good, "first bad": verdict.first_bad or verdict.run}
        runs = {role: run for role, each in named.items() for run in store.infos(filter(None, [each]))}
        before, after = map(profiles.profiled, profiles.sides_of(verdict, store))
    return runs | {role: run for role, run in (("profile before", before), ("profile after", after)) if run}


def _files(run: RunInfo, stack: ExitStack) -> Iterator[tuple[str, InputFile]]:
    """A launched run's logs and profiles, or the files that an imported one was read from."""
    folder = rundir.path_of(run.id)
    own = [
        file
        for part in (rundir.LOGS, PROFILES)
        for file in sorted((folder / part).rglob("*"))
        if file.is_file()
    ]
    named = {str(file.relative_to(folder)): file for file in own}
    imported = (
        [] if own or run.command else [Path(source) for source in run.sources if Path(source).is_file()]
    )
    named |= {f"{rundir.LOGS}/{n}-{file.name}": file for n, file in enumerate(imported)}
    for name, file in named.items():
        yield from ((name, source) for source in sources(str(file), stack) if source.named)


def _json(document: dict[str, object]) -> bytes:
    return json.dumps({"format": JSON_FORMAT, **document}, indent=2).encode()
