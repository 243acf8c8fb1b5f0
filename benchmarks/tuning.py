"""How well `tune` does on simulated trainers whose best settings are known.

    python -m benchmarks.tuning 1 40                         # landscapes 1 to 40 of tuning_trainer.py
    python -m benchmarks.tuning 1 40 --trainer trainer.py    # of another simulator
    python -m benchmarks.tuning 1 3 --command                # through `stepwatch tune`, with a process for each run

Without --command, the search is given the same logs, read by the same readers, but the trainer runs in this process.
A simulator has `behaviour(landscape, settings)`, `best(landscape)` and `main()`, and either `SPACE` and `START` or
`model_of(landscape)`.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from unittest import mock

import yaml

from stepwatch.analysis.stats.pacing import Pace
from stepwatch.analysis.tuning.search import Goal, tune
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.policy import Policy

OWN_TRAINER = Path(__file__).with_name("tuning_trainer.py")


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def space_and_start(trainer, landscape):
    if hasattr(trainer, "model_of"):
        space, start = trainer.model_of(landscape).space, trainer.model_of(landscape).start
    else:
        space, start = trainer.SPACE, trainer.START
    return {key: list(map(str, values)) for key, values in space.items()}, {
        k: str(v) for k, v in start.items()
    }


class InProcess:
    """A lab whose runs are calls of a simulator's `main`."""

    def __init__(self, trainer, landscape, runs, pace):
        self.trainer, self.landscape, self.left, self.pace = trainer, landscape, runs, pace
        self.turn = 0

    def run(self, allocations):
        return [[self.one(order.changes) for order in orders] for orders in allocations]

    def one(self, changes):
        self.left, self.turn = self.left - 1, self.turn + 1
        settings = {"landscape": self.landscape, "turn": self.turn, **changes}
        argv = ["", *(f"{key}={value}" for key, value in settings.items())]
        with tempfile.NamedTemporaryFile("w", suffix=".log") as log:
            with contextlib.redirect_stdout(log), mock.patch.object(sys, "argv", argv):
                try:
                    self.trainer.main()
                except SystemExit as stop:
                    print(f"Traceback (most recent call last):\n{stop}")
            log.flush()
            return analyze([log.name])[0]

    def runs_left(self):
        return self.left

    def begin(self, stage):
        pass

    def report(self, trial):
        pass


def in_process(trainer, landscape, runs=80, parallel=1, seed=0):
    """What `tune --json` would print."""
    random.seed(f"{landscape} {seed}")
    space, start = space_and_start(trainer, landscape)
    lab = InProcess(trainer, landscape, runs, Pace(parallel))
    tuned = tune(Goal(over=space, current=start, policy=Policy()), lab)
    return asdict(tuned) | {"runs": tuned.runs}


def by_command(trainer, landscape, runs=80, parallel=1, seed=0):
    space, start = space_and_start(trainer, landscape)
    words = [f"{key}=${{{{ settings.{key} }}}}" for key in space]
    command = [sys.executable, "-IS", trainer.__file__, f"landscape={landscape}", *words]
    benchmark = {"name": "simulated", "command": command, "python": "true", "settings": start}
    suite = {"name": "tuning", "benchmarks": [benchmark], "targets": {"here": {"parallel": parallel}}}
    over = [f"--over={key}={','.join(values)}" for key, values in space.items()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.yaml").write_text(yaml.safe_dump(suite))
        argv = [sys.executable, "-m", "stepwatch", "tune", "--json", f"--max-runs={runs}", *over]
        env = {name: value for name, value in os.environ.items() if not name.startswith("STEPWATCH_")}
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["tuning"]


@dataclass(frozen=True)
class Score:
    spoiled: bool
    gap: float
    """By how much the winner falls short of the best sound settings."""
    runs: int
    failed: int
    covered: bool
    width: float
    """Of the stated interval, as a share of the winner's throughput."""
    named: bool
    """Whether settings that spoil the loss were rejected for that."""
    idle: int
    """How many of the winner's changes do no good."""


def score(trainer, landscape, tuning):
    start, winner = tuning["baseline"], tuning["best"]
    outcome, rate = trainer.behaviour(landscape, winner)
    gain = rate / trainer.behaviour(landscape, start)[1] - 1
    low, high = tuning["interval"]
    without = [
        trainer.behaviour(landscape, winner | {each["key"]: each["before"]}) for each in tuning["changes"]
    ]
    blamed = [each["settings"] for each in tuning["rejected"] if "loss" in each["reason"]]
    return Score(
        spoiled=outcome == "wrong-loss",
        gap=1 - rate / trainer.best(landscape),
        runs=len(tuning["runs"]),
        failed=sum(trial["standing"] in ("oom", "failed") for trial in tuning["trials"]),
        covered=low <= gain <= high,
        width=(high - low) / (1 + gain),
        named=any(trainer.behaviour(landscape, start | each)[0] == "wrong-loss" for each in blamed),
        idle=sum(fate == "ok" and other >= rate for fate, other in without),
    )


def summary(scores):
    return {
        "landscapes": len(scores),
        "chose a spoiled loss": sum(each.spoiled for each in scores),
        "sound and within 2% of the best": sum(not each.spoiled and each.gap <= 0.02 for each in scores),
        "median gap": f"{statistics.median(each.gap for each in scores):.1%}",
        "largest gap": f"{max(each.gap for each in scores):.1%}",
        "runs, mean": f"{statistics.mean(each.runs for each in scores):.1f}",
        "runs, most": max(each.runs for each in scores),
        "failed runs, mean": f"{statistics.mean(each.failed for each in scores):.1f}",
        "interval covers the true gain": sum(each.covered for each in scores),
        "interval, median": f"±{statistics.median(each.width for each in scores) / 2:.1%}",
        "named what spoils the loss": sum(each.named for each in scores),
        "changes kept that do no good": sum(each.idle for each in scores),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--trainer", type=Path, default=OWN_TRAINER)
    parser.add_argument("--max-runs", type=int, default=80)
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="of the noise, without --command")
    parser.add_argument("--command", action="store_true")
    args = parser.parse_args()
    trainer, scores = load(args.trainer.absolute()), []
    for landscape in range(args.first, args.last + 1):
        run = by_command if args.command else in_process
        scores.append(
            score(trainer, landscape, run(trainer, landscape, args.max_runs, args.parallel, args.seed))
        )
        print(landscape, scores[-1], file=sys.stderr)
    for name, figure in summary(scores).items():
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main()
