"""Time `stepwatch check` over a year of nights, and `detect` over one long series, as whole processes.

    python benchmarks/check.py --series 1000 10000 --against ../release

Every watched figure is noisy, and one series in twenty has an open regression, some of them months old.
Rows go in night by night, as they would in use. To keep the set-up short, only the runs that the gate may
open have their documents and steps. `--against` names another checkout, with its own `.venv`, to time too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from stepwatch.model.metrics import METRICS
from stepwatch.model.run import Run, StepTime, Summary
from stepwatch.model.steps import Steps
from stepwatch.store import rows, schema
from stepwatch.store.store import Store

NIGHTS, STEPS, OPENED = 365, 50, 12
FIRST_NIGHT = datetime.now(timezone.utc) - timedelta(NIGHTS)
FACTS = {"model": "m", "global_batch_size": 8, "sequence_length": 128, "precision": "bf16", "devices": 8}
NOISE = {"mean": 0.003, "q75": 0.002, "max": 0.05, "time_to_first_step": 0.05, "peak_memory_bytes": 0.002}
USUAL = {"mean": 1.01, "q75": 1.005, "max": 1.2, "time_to_first_step": 60, "peak_memory_bytes": 1e11}


def figures(rng, slow):
    """One night's figures of every series."""
    found = {name: USUAL[name] * rng.normal(1, sd, len(slow)) for name, sd in NOISE.items()}
    found["median"] = rng.normal(1, 0.01, len(slow)) * np.where(slow, 1.05, 1)
    found["final_loss"] = rng.normal(8, 0.01, len(slow))
    for name in ("mean", "q75", "max"):
        found[name] *= found["median"]
    return [dict(zip(found, values, strict=True)) for values in np.array(list(found.values())).T.tolist()]


def make_run(series, night, slow, values):
    median, loss = values["median"], values["final_loss"]
    step_time = StepTime(STEPS, median, median, median, values["mean"], values["q75"], values["max"])
    metrics = {name: value for name, value in values.items() if name in METRICS}
    return Run(
        id=run_id(series, night),
        name=f"case{series}",
        suite="nightly",
        time=FIRST_NIGHT + timedelta(night),
        outcome="ok",
        facts=FACTS,
        suspects={"jax": "0.8.2" if slow else "0.8.1", **{f"setting.s{i}": "1" for i in range(300)}},
        summary=Summary(rule="steady/1", last=STEPS - 1, step_time=step_time, metrics=metrics),
        steps=Steps.of(range(STEPS), [median] * STEPS, loss=np.linspace(1.3, 1, STEPS) * loss),
    )


def run_id(series, night):
    return f"{hash((series, night)) % 2**64:016x}"


def fill(path, count):
    """Returns how many regressions are open."""
    rng = np.random.default_rng(0)
    onset = np.where(np.arange(count) % 20 == 0, rng.integers(30, NIGHTS - 3, count), 2 * NIGHTS)
    Store(str(path), write=True).close()
    template = {}
    with sa.create_engine(f"sqlite:///{path}").begin() as connection:
        for night in range(NIGHTS):
            tables = defaultdict(list)
            for series, values in enumerate(figures(rng, night >= onset)):
                if night < OPENED or night >= NIGHTS - OPENED or abs(night - onset[series]) <= 2 * OPENED:
                    run = make_run(series, night, night >= onset[series], values)
                    for table, new in rows.run_rows(run).items():
                        tables[table] += new
                    if night == 0:
                        template[series] = tables[schema.runs][-1]
                        tables[schema.series].append(rows.series_row(run))
                else:
                    when = {"id": run_id(series, night), "time": template[series]["time"] + 86400 * night}
                    tables[schema.runs].append(template[series] | values | when)
            for table, new in tables.items():
                if new:
                    rows.insert(connection, table, new)
    return int((onset < NIGHTS).sum())


def timed(*args, python=sys.executable):
    """The JSON of a command, its processor seconds, and its cost in words."""
    began = time.perf_counter()
    with subprocess.Popen([python, "-m", "stepwatch", *args, "--json"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    wall, processor = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    cost = f"{wall:.1f} s ({processor:.1f} s of processor), {usage.ru_maxrss / 1024:.0f} MB"
    return json.loads(output), processor, cost


def time_other(checkout, count):
    """Another checkout checks the same nights, in a store of its own format."""
    python, store = checkout / ".venv" / "bin" / "python", Path(f"other-{count}.db").absolute()
    script = "import check, sys; check.fill(sys.argv[1], int(sys.argv[2]))"
    subprocess.run([python, "-B", "-c", script, store, str(count)], cwd=checkout / "benchmarks", check=True)
    return timed("check", "--store", store, python=python)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--against", type=lambda text: Path(text).absolute())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled
        levels = 1 + 0.05 * (np.arange(100_000) // 5000 % 2)
        values = np.random.default_rng(0).normal(1, 0.01, len(levels)) * levels
        Path("long.csv").write_text("series,value\n" + "".join(f"s,{value:.5f}\n" for value in values))
        found, _, cost = timed("detect", "long.csv")
        print(f"detect, 100,000 rows: {cost}; {len(found['series'][0]['changes'])} changes, 19 planted")
        for count in args.series:
            planted = fill(Path(f"{count}.db").absolute(), count)
            found, seconds, cost = timed("check", "--store", f"{count}.db")
            kinds = Counter(" ".join([v["verdict"], *v["failed"]]) for v in found["verdicts"])
            print(f"check, {count:,} series: {cost}; {dict(kinds)}, {planted} planted", flush=True)
            if args.against:
                _, theirs, cost = time_other(args.against, count)
                print(
                    f"  {args.against.name}: {cost}; ours takes {seconds / theirs:.2f} times the processor time"
                )


if __name__ == "__main__":
    main()
