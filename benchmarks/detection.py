"""Score `stepwatch detect`, with its default settings, beside Apache Otava and ruptures.

    pip install apache-otava ruptures     # optional; a peer that is absent is left out
    python benchmarks/detection.py YARDSTICK --seeds 201 202 203 204 205

YARDSTICK is a folder with `generate.py`, `score.py` and labelled real series under `real/`.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

WINDOW, RECENT, APART = 120, 30, 3
"""A peer is rerun every night on the last WINDOW rows. A rise in the last RECENT rows that is more than APART
rows from every earlier one is a new alarm."""


def otava(values):
    from otava.analysis import compute_change_points

    found, _ = compute_change_points(values.tolist(), window_len=30, max_pvalue=1e-5, min_magnitude=0)
    return [point.index for point in found]


def pelt(values):
    import ruptures

    sd = 1.4826 * np.median(np.abs(np.diff(values))) / np.sqrt(2) or values.std() or 1.0
    search = ruptures.KernelCPD("rbf", min_size=2, params={"gamma": 1 / (2 * (2.5 * sd) ** 2)})
    return search.fit(values).predict(pen=2.5)[:-1]


PEERS = {"Otava tuned": ("otava", otava), "PELT": ("ruptures", pelt)}


def changes(find, values):
    edges = [0, *sorted(find(values)), len(values)]
    levels = [np.median(values[begin:end]) for begin, end in pairwise(edges)]
    return [
        {"index": int(i), "change": b / a - 1} for i, (a, b) in zip(edges[1:], pairwise(levels), strict=False)
    ]


def replay(find, values):
    alarms, known = [], []
    for night in range(10, len(values)):
        begin = max(night + 1 - WINDOW, 0)
        rises = [begin + c["index"] for c in changes(find, values[begin : night + 1]) if c["change"] > 0]
        new = [row for row in rises if row > night - RECENT and all(abs(row - old) > APART for old in known)]
        known += new
        alarms += [night] * bool(new)
    return alarms


def run_peer(find, table):
    series = {}
    with table.open() as file:
        for row in csv.DictReader(file):
            series.setdefault(row["series"], []).append(float(row["value"]))
    arrays = {name: np.array(values) for name, values in series.items()}
    return {
        "series": [
            {"name": n, "changes": changes(find, x), "alarms": replay(find, x)} for n, x in arrays.items()
        ]
    }


def python(*args):
    return subprocess.run(
        [sys.executable, *map(str, args)], check=True, capture_output=True, text=True
    ).stdout


def run_stepwatch(table):
    return json.loads(python("-m", "stepwatch", "detect", table, "--json"))


def generate(yardstick, seeds, folder, *options):
    """The series of several seeds as one set."""
    lines, labels = ["series,value"], []
    for seed in seeds:
        python(yardstick / "generate.py", "--seed", seed, "--out", folder, *options)
        lines += [f"{seed}-{line}" for line in (folder / "series.csv").read_text().splitlines()[1:]]
        truth = json.loads((folder / "truth.json").read_text())
        labels += [entry | {"name": f"{seed}-{entry['name']}"} for entry in truth["series"]]
    (folder / "series.csv").write_text("\n".join(lines) + "\n")
    (folder / "truth.json").write_text(json.dumps(truth | {"series": labels}))
    return folder


def score(yardstick, folder, result, scratch):
    (scratch / "result.json").write_text(json.dumps(result))
    return json.loads(
        python(yardstick / "score.py", folder / "truth.json", scratch / "result.json").splitlines()[-1]
    )


def row(name, detector, scores, seconds):
    family, worst = max(scores["families"].items(), key=lambda item: item[1]["false_alarms_per_1000"])
    caught = (scores[key] for key in ("caught_3sigma_in_3", "caught_6sigma_in_2"))
    cells = [name, detector, scores["f1"], scores["false_alarms_per_1000"]]
    cells += [
        f"{worst['false_alarms_per_1000']} ({family})",
        *("-" if x is None else f"{x:.1%}" for x in caught),
    ]
    return f"| {' | '.join(map(str, cells))} | {seconds:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(201, 206))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    args = parser.parse_args()
    detectors = {"stepwatch": run_stepwatch}
    for name in args.peers:
        module, find = PEERS[name]
        if find_spec(module):
            detectors[name] = lambda table, find=find: run_peer(find, table)
        else:
            print(f"{name} is not installed", file=sys.stderr)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sets = {"generated": generate(args.yardstick, args.seeds, scratch / "all")}
        sets |= {
            folder.name: folder for folder in sorted((args.yardstick / "real").iterdir()) if folder.is_dir()
        }
        print(
            "| Set | Detector | F1 | False alarms | Worst family | 3σ in 3 | 6σ in 2 | Seconds |\n"
            + "|-" * 8
            + "|"
        )
        for label, folder in sets.items():
            for detector, run in detectors.items():
                began = time.perf_counter()
                result = run(folder / "series.csv")
                seconds = time.perf_counter() - began
                print(
                    row(label, detector, score(args.yardstick, folder, result, scratch), seconds), flush=True
                )
        cut = run_stepwatch(
            generate(args.yardstick, args.seeds, scratch / "cut", "--rows", 70) / "series.csv"
        )
        whole = run_stepwatch(sets["generated"] / "series.csv")
    early = [[night for night in entry["alarms"] if night < 70] for entry in whole["series"]]
    causal = early == [entry["alarms"] for entry in cut["series"]]
    print(f"\nAlarms are the same with the rows from 70 on cut off: {causal}")
    return not causal


if __name__ == "__main__":
    sys.exit(main())
