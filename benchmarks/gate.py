"""Score the gate as a team meets it: import simulated and real nights, and list the incidents.

    python -m benchmarks.gate DATA --seeds 701 702 703
    python -m benchmarks.gate DATA --without-each-rule

DATA is a folder with the yardsticks `everyday`, `fleet`, `histories` and `detection`, each with its scorer.
"""

import argparse
import importlib
import json
import math
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from stepwatch.flows.judge.check import check
from stepwatch.flows.judge.detect import detect_table
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.incident import incident_to_json
from stepwatch.store.store import Store

SETS = ("everyday", "fleet", "real", "histories", "detection", "series")
HISTORIES = ("mjlab", "mujoco_warp", "liger")
OFF = math.inf
RULES = {
    "one run that is far out": {"changes.plain.FAR_SDS": OFF},
    "one run in a still series": {"changes.plain.STILL_SDS": OFF},
    "two runs that are far out": {"changes.plain.LARGE": OFF},
    "two nights that agree": {"changes.plain.AGREE_SDS": 0},
    "three runs that are out": {"changes.plain.SMALL": OFF},
    "earlier strays": {"changes.plain.BEYOND_STRAYS": 0, "changes.plain.BEYOND_MODES": 0},
    "the doubt about another host": {"changes.plain.OF_A_HOST": 0},
    "one case of a suite": {"changes.pooled.ONE_CASE": OFF},
    "several cases": {"changes.pooled.SEVERAL": OFF},
    "agreement": {"changes.pooled._agrees": lambda *_: True, "changes.fit.JOIN_NIGHTS": -1},
    "joining": {"changes.fit.JOIN_NIGHTS": -1},
    "the return to a level": {"changes.pooled.RETURN_NIGHTS": 0},
    "the longest wait": {"changes.pooled.LONGEST_WAIT": OFF},
    "the shared night": {"changes.noise.MOST_SHARED": 0},
    "lingering": {"changes.noise.MOST_LINGER": 0},
    "forgetting old noise": {"changes.noise.HALF_LIFE": OFF},
    "unsettled nights": {"changes.noise.NOISIER_ERRORS": OFF},
    "cases of another kind": {"changes.noise.UNLIKE": OFF},
    "the least noise": {"changes.fit.FLOOR": 0.01},
    "offsets of hosts": {"changes.hosts.OF_A_HOST": 0},
    "spells of hosts": {"changes.spells.ODD": OFF},
    "staircases": {"gate.rises.STAIRS": -1},
    "the least rise": {"gate.rises.LEAST_SDS": 0},
    "small dips": {"gate.rises.DIP_NIGHTS": 0},
    "brief dips": {"gate.rises.LEAST_RUNS": 0},
}
"""For each rule, the values that switch it off."""

IMPORT = """
import sys
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer.importing import ImportOptions, import_runs
import_runs([sys.argv[1]], ImportOptions(), Workspace())
"""


class Yardsticks:
    """Each table is imported once, into a store whose record stays empty."""

    def __init__(self, data, work, seeds):
        self.data, self.work, self.seeds = data, work, seeds
        self._runs = {}

    def everyday(self):
        truth, incidents = self._generated("everyday")
        return self._scorer("everyday")["score"](truth, incidents)

    def fleet(self):
        truth, incidents = self._generated("fleet")
        return self._scorer("fleet")["score"](truth, incidents)

    def real(self):
        score = self._scorer("fleet")["score_real"]
        folders = (self.data / "fleet" / name for name in ("real", "reactant"))
        return {each.name: score(self._truth(each), self.incidents(each)) for each in folders}

    def histories(self):
        score = self._scorer("histories")["score"]
        folders = (self.data / "histories" / name for name in (*HISTORIES, "megatron"))
        found = {each.name: score(each, self.incidents(each), True) for each in folders}
        three = [found[name] for name in HISTORIES]
        commits = [each["headline_commit_right"] for each in three]
        return {
            "steps": sum(each["steps"] for each in three),
            "by_third_run": sum(each["caught_by_third_run"] for each in three),
            "incidents": sum(each["incidents"] for each in three),
            "wrong_commit": sum(total - right for right, total in commits),
            "under_half": sum(each["headline_under_half_of_largest_step"][0] for each in three),
            "megatron": found["megatron"]["caught_by_third_run"],
            "by_history": found,
        }

    def detection(self):
        truth, answers = [], []
        for folder in (self._made("detection", seed) for seed in self.seeds):
            own = self._truth(folder)
            truth += [each | {"name": f"{folder.name} {each['name']}"} for each in own["series"]]
            answers += self._detected(folder, f"{folder.name} ")
        return self._scorer("detection")["score"](own | {"series": truth}, {"series": answers})

    def series(self):
        score, found = self._scorer("detection")["score"], {}
        for folder in (self.data / "detection" / "real" / name for name in ("latency", "planted")):
            found[folder.name] = brief(score(self._truth(folder), {"series": self._detected(folder, "")}))
        return found

    def _detected(self, folder, prefix):
        return [
            {"name": prefix + name, "alarms": each.alarms, "changes": list(map(vars, each.changes))}
            for name, each in detect_table(folder / "series.csv").series.items()
        ]

    def incidents(self, folder):
        home = self.work / f"home-{folder.name}"
        if not home.exists():
            env = {**os.environ, "STEPWATCH_HOME": str(home)}
            subprocess.run(
                [sys.executable, "-c", IMPORT, folder / "runs.csv"], check=True, cwd=self.work, env=env
            )
        with self._remembering(home):
            checked = check(workspace=Workspace(str(home / "store.db")), every_branch=True)
        return [incident_to_json(incident) for incident in checked.incidents]

    def _remembering(self, home):
        """Decoding the same runs for each rule would take half of the time."""
        known, infos = self._runs.setdefault(home, {}), Store.infos

        def remembered(store, ids):
            ids = list(ids)
            known.update((run.id, run) for run in infos(store, [each for each in ids if each not in known]))
            return [known[each] for each in ids if each in known]

        return mock.patch.object(Store, "infos", remembered)

    def _generated(self, name):
        folders = [self._made(name, seed) for seed in self.seeds]
        truths = list(map(self._truth, folders))
        whole = truths[0] | {"suites": [suite for truth in truths for suite in truth["suites"]]}
        return whole, [incident for folder in folders for incident in self.incidents(folder)]

    def _made(self, name, seed):
        folder = self.work / f"{name}-{seed}"
        if not folder.exists():
            generator = self.data / name / "generate.py"
            subprocess.run(
                [sys.executable, "-B", generator, "--seed", str(seed), "--out", folder], check=True
            )
        return folder

    def _scorer(self, name):
        return runpy.run_path(str(self.data / name / "score.py"))

    def _truth(self, folder):
        return json.loads((folder / "truth.json").read_text())


@contextmanager
def constants(values):
    """With other values for some constants, named as in `changes.plain.FAR`."""
    with ExitStack() as stack:
        for name, value in values.items():
            module, _, constant = f"stepwatch.analysis.{name}".rpartition(".")
            stack.enter_context(mock.patch.object(importlib.import_module(module), constant, value))
        yield


def brief(scores):
    """Without the parts by kind."""
    return {
        key: value for key, value in scores.items() if not key.startswith(("by_c", "by_h", "n_", "families"))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("--seeds", type=int, nargs="+", default=[701, 702, 703])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--work", type=Path, help="a folder in which the imported stores are kept")
    parser.add_argument("--without-each-rule", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        yardsticks = Yardsticks(args.data, (args.work or Path(scratch)).absolute(), args.seeds)
        for rule, values in {"nothing": {}, **(RULES if args.without_each_rule else {})}.items():
            with constants(values):
                for name in args.sets:
                    print(
                        f"without {rule}; {name}: {json.dumps(brief(getattr(yardsticks, name)()))}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
