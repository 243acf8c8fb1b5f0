"""Coverage-guided fuzzing of the parsers that `tests/test_fuzzing.py` lists, each in a process of its own.

    pip install atheris
    .ci/offline python -m benchmarks.fuzz FOLDER [TARGET...] --seconds 60

Seeds are the tests' good samples and, with $STEPWATCH_SHARED, the beginnings of the files in its corpus.
FOLDER keeps what was learnt for the next time, and in `finds` the shortest input for each fault.
"""

import argparse
import io
import multiprocessing
import os
import random
import re
import sys
import tempfile
import traceback
import warnings
from contextlib import redirect_stderr
from pathlib import Path

import atheris

LONGEST = 8192
PATIENCE = 10
"""Seconds for one input."""


def seed(target, corpus):
    shared = os.environ.get("STEPWATCH_SHARED")
    files = [file for pattern in target.corpus if shared for file in Path(shared, "corpus").glob(pattern)]
    samples = [*target.samples(), *(file.read_bytes()[:LONGEST] for file in sorted(files))]
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(samples):
        (corpus / f"seed-{number}").write_bytes(sample)
    return max(LONGEST, *map(len, samples))


def keep(error, data, prefix):
    """A fault is known by its kind and our innermost line, so the search can go on past it."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if "/stepwatch/" in each.filename), frames[-1])
    file = Path(f"{prefix}{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}")
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)


def fuzz(name, folder, seconds):
    """In a process and a folder of its own. It does not return."""
    from tests.test_fuzzing import ODD, TARGETS, damaged

    def mutate(data, longest, seed):
        """Changing bytes seldom makes a word such as `null` or `1e999`, so every other change is of a word."""
        chance = random.Random(seed)
        if chance.random() < 0.5:
            return atheris.Mutate(data, longest)
        return damaged(data, [(chance.randrange(longest), chance.choice(ODD))])[:longest]

    def attempt(data):
        try:
            TARGETS[name].attempt(data)
        except Exception as error:  # noqa: BLE001 - any other exception is what is looked for
            keep(error, data, prefix)

    prefix = f"{folder}/finds/{name}-"
    options = {
        "max_total_time": seconds,
        "max_len": seed(TARGETS[name], folder / name),
        "timeout": PATIENCE,
        "artifact_prefix": prefix,
        "print_final_stats": 1,
    }
    attempt((folder / name / "seed-0").read_bytes())  # what it imports late is not timed
    warnings.filterwarnings("error", category=RuntimeWarning, module="stepwatch")
    atheris.Setup(
        [name, str(folder / name), *(f"-{k}={v}" for k, v in options.items())], attempt, custom_mutator=mutate
    )
    atheris.Fuzz()


def search(name, folder, seconds):
    """A row of the table. The process is forked, since instrumenting the imports takes longer than a short search."""
    before = sum(os.times()[2:4])
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as output:

        def child():
            os.chdir(scratch)
            os.dup2(output.fileno(), sys.stderr.fileno())
            fuzz(name, folder, seconds)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        output.seek(0)
        log = output.read()
    if not (inputs := re.search(r"number_of_executed_units: (\d+)", log)):
        sys.exit(log[-3000:])
    edges = [0, *re.findall(r" cov: (\d+)", log)][-1]
    finds = len(list(folder.glob(f"finds/{name}-*")))
    return f"{name:20}{sum(os.times()[2:4]) - before:8.0f}{int(inputs[1]):12,}{edges:>8}{finds:8}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    args = parser.parse_args()
    (args.folder / "finds").mkdir(parents=True, exist_ok=True)
    # The hook stays on while fuzzing, for the modules that are imported late.
    with atheris.instrument_imports(include=["stepwatch"]):
        with redirect_stderr(io.StringIO()):  # it names each module
            from tests.test_fuzzing import TARGETS

        print(f"{'target':20}{'CPU s':>8}{'inputs':>12}{'edges':>8}{'finds':>8}", flush=True)
        for name in args.targets or TARGETS:
            print(search(name, args.folder, args.seconds), flush=True)
    sys.exit(any(args.folder.glob("finds/*")))


if __name__ == "__main__":
    main()
