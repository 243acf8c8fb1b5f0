"""Coverage-guided fuzzing of every parser. Whatever a file holds, a reader gives a result or a StepwatchError.

    pip install atheris
    python -m benchmarks.fuzz TARGET CORPUS_FOLDER -max_total_time=60 -timeout=10

Seed the folder with small files of the target's kind. `tests/test_fuzzing.py` runs the same targets briefly.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path


def log(path):
    from stepwatch.flows.analyze import analyze
    from stepwatch.model.wire import run_to_json, steps_to_bytes
    from stepwatch.reports.runs import runs_table

    runs = analyze([str(path)])
    json.dumps([run_to_json(run) for run in runs], allow_nan=False)
    return runs_table(runs).encode(), [steps_to_bytes(run.steps) for run in runs]


def profile(path):
    from stepwatch.flows.profiles import read_profile
    from stepwatch.reports.profiles import profile_text, profile_to_json

    found = read_profile(str(path))
    return json.dumps(profile_to_json(found), allow_nan=False), profile_text(found, 5).encode()


def suite(path):
    from stepwatch.flows.jobs import check_case
    from stepwatch.suite.cases import plan
    from stepwatch.suite.load import load_suite

    return [check_case(case) for case in plan(load_suite(path))[:3]]


def results(path):
    from stepwatch.exchange import files

    return files.read(path, files.Hints())


def gpus(path):
    from stepwatch.launchers.gpus import parse

    return parse(path.read_bytes().decode(errors="replace"))


def selection(path):
    from stepwatch.store.selection import parse

    return parse(path.read_bytes().decode(errors="replace"))


TARGETS = {target.__name__: target for target in (log, profile, suite, results, gpus, selection)}


def attempt(target, data, folder):
    from stepwatch.errors import StepwatchError

    path = Path(folder, "input")
    path.write_bytes(data)
    with contextlib.suppress(StepwatchError):
        TARGETS[target](path)


def main():
    import atheris

    target = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as folder:
        with atheris.instrument_imports(include=["stepwatch"]):
            attempt(target, b"x", folder)
        atheris.Setup(sys.argv, lambda data: attempt(target, data, folder))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
