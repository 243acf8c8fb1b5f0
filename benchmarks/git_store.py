"""What a year on a git branch costs `check`, against the same runs in an SQLite file, and the size of the branch.

    python -m benchmarks.git_store maxtext.log

Each night pushes the runs of `benchmarks/site.py`, with the log's settings. The repository is a folder, so git's work
as the server is counted and a network is not. It is timed as the pushes left it, and after `git gc`, which hosts run.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.check import timed
from benchmarks.site import year
from stepwatch import rundir
from stepwatch.flows.read.analyze import analyze
from stepwatch.store.store import Store, batches

TRIES = 3
FILE, BRANCH = "year.db", "git+team.git"


def fill(count, logged):
    subprocess.run(["git", "init", "--quiet", "--bare", "team.git"], check=True)
    with Store(FILE, write=True) as file, Store(BRANCH, write=True) as branch:
        for night in batches(year(count, logged), count):
            file.add(night)
            branch.add(night)
    for store in (FILE, BRANCH):
        timed("store", "sync", "--store", store)


def check(store, is_fresh=False):
    """Its verdicts, its seconds by the clock, and its processor seconds with git's."""
    if is_fresh:
        shutil.rmtree(rundir.home())
    began = time.perf_counter()
    found, processor, _ = timed("check", "--store", store)
    return found["verdicts"], time.perf_counter() - began, processor


def megabytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def measure():
    ways = {"SQLite": (FILE,), "a fresh runner": (BRANCH, True), "with its copy": (BRANCH,)}
    turns = [{name: check(*how) for name, how in ways.items()} for _ in range(TRIES)]
    assert all(verdicts == turns[0]["SQLite"][0] for turn in turns for verdicts, _, _ in turn.values())
    best = {name: [min(turn[name][n] for turn in turns) for n in (1, 2)] for name in ways}
    for name, (clock, processor) in best.items():
        ratios = f"{clock / best['SQLite'][0]:.2f} and {processor / best['SQLite'][1]:.2f} times SQLite's"
        print(f"  {name}: {clock:.1f} s, {processor:.1f} s of processor; {ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=lambda text: str(Path(text).absolute()))
    parser.add_argument("--series", type=int, default=20)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["STEPWATCH_HOME"] = "home"
        fill(args.series, analyze([args.log])[0])
        print(
            f"The SQLite file has {Path(FILE).stat().st_size / 1e6:.0f} MB. The goals are 10 and 1.5 times."
        )
        print(f"As pushed, {megabytes('team.git'):.1f} MB:")
        measure()
        subprocess.run(["git", "-C", "team.git", "gc", "--quiet"], check=True)
        print(f"After git gc, {megabytes('team.git'):.1f} MB:")
        measure()


if __name__ == "__main__":
    main()
