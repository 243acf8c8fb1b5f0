"""Compare the built-in trainer with itself, for real: every `regressed` or `improved` is a false alarm.

    python benchmarks/aa.py --comparisons 20 --repeats 2

The sides alternate. Each comparison is judged three ways: by all of its repeats; by its first pair alone with
the series' history in the store; and by that pair with nothing but the assumed noise.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.flows.judge.compare import compare
from stepwatch.flows.keep.workspace import Workspace

SUITE = "name: aa\nbenchmarks:\n  - {name: transformer, trainer: builtin, settings: {steps: 20, layers: 1}}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    size = 2 * args.repeats
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("STEPWATCH_STORE", None)
        os.environ["STEPWATCH_HOME"] = folder
        Path("suite.yaml").write_text(SUITE)
        launch = [sys.executable, "-m", "stepwatch", "run", "--repeat", str(size * args.comparisons)]
        subprocess.run(launch, check=True, stdout=subprocess.DEVNULL)
        with Workspace().open_store() as store:
            runs = list(store.with_steps(Workspace().find([])))
        groups = [runs[begin : begin + size] for begin in range(0, len(runs), size)]
        ways = {
            f"{args.repeats} repeats a side": [
                compare(*(",".join(run.id for run in group[side::2]) for side in (0, 1)))[0]
                for group in groups
            ],
            "one run a side, with history": [compare(a.id, b.id)[0] for a, b, *_ in groups],
            "one run a side, assumed noise": [compare_runs("", [a], [b]) for a, b, *_ in groups],
        }
    medians = [run.summary.step_time.median for run in runs]
    print(
        f"{len(runs)} runs; their medians vary by {statistics.stdev(medians) / statistics.mean(medians):.1%}"
    )
    for way, verdicts in ways.items():
        print(f"{way}: {dict(Counter(verdict.verdict for verdict in verdicts))}")


if __name__ == "__main__":
    main()
