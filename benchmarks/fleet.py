"""Score the gate as a team meets it: import simulated and real nights, and list the incidents.

    python benchmarks/fleet.py YARDSTICK --seeds 301 302 303 304 305

YARDSTICK is a folder with `generate.py`, `score.py`, and labelled real nights under `real/`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CUT = 45
"""The incidents that open in so many nights must not depend on the later ones."""


def python(*args, **options):
    command = [sys.executable, "-B", *map(str, args)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def incidents_in(table):
    with tempfile.TemporaryDirectory() as home:
        options = {"cwd": home, "env": {**os.environ, "STEPWATCH_HOME": home, "STEPWATCH_STORE": ""}}
        python("-m", "stepwatch", "import", table, **options)
        return json.loads(python("-m", "stepwatch", "incidents", "--all", "--json", **options))["incidents"]


def generated(yardstick, seed, folder, *options):
    """The truth and the incidents of one seed, whose suites get it as a prefix."""
    python(yardstick / "generate.py", "--seed", seed, "--out", folder, *options)
    truth, found = json.loads((folder / "truth.json").read_text()), incidents_in(folder / "runs.csv")
    truth["suites"] = [each | {"suite": f"{seed} {each['suite']}"} for each in truth["suites"]]
    return truth, [each | {"suite": f"{seed} {each['suite']}"} for each in found]


def score(yardstick, truth, incidents, folder):
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "found.json").write_text(json.dumps({"incidents": incidents}))
    return python(yardstick / "score.py", folder / "truth.json", folder / "found.json")


def openings(incidents, last):
    return {(each["suite"], each["id"], each["opened"]) for each in incidents if each["opened"] <= last}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardstick", type=lambda text: Path(text).absolute())
    parser.add_argument("--seeds", type=int, nargs="+", default=range(301, 306))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, real = Path(name), args.yardstick / "real"
        results = [generated(args.yardstick, seed, folder) for seed in args.seeds]
        truth = results[0][0] | {"suites": [suite for own, _ in results for suite in own["suites"]]}
        print(score(args.yardstick, truth, [each for _, found in results for each in found], folder))
        labels = json.loads((real / "truth.json").read_text())
        print(score(args.yardstick, labels, incidents_in(real / "runs.csv"), folder))
        _, early = generated(args.yardstick, args.seeds[0], folder, "--nights", CUT)
    last = max(each["opened"] for each in early)
    causal = openings(early, last) == openings(results[0][1], last)
    print(f"The same incidents open with the nights from {CUT} on cut off: {causal}")
    return not causal


if __name__ == "__main__":
    sys.exit(main())
