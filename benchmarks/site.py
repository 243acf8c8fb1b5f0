"""Time `stepwatch report --html` over a year of nights, as a whole process, and its pages in Chromium.

    python benchmarks/site.py --series 200

Each run has 50 steps, 300 settings, and a commit and a run name of its own. One series in ten has changed.
A second store holds one run of a million steps.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import sync_playwright

from stepwatch import rundir
from stepwatch.analysis.run.summary import summarize
from stepwatch.model.run import Context, Run, StepTime
from stepwatch.model.steps import Steps
from stepwatch.store.store import Store

NIGHTS = 365
FIRST_NIGHT = datetime.now(timezone.utc) - timedelta(NIGHTS)
FACTS = {"model": "m", "global_batch_size": 8, "sequence_length": 128, "precision": "bf16", "devices": 8}
SETTINGS = {f"setting.option_{i}": "false" for i in range(300)}
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
DRAWN = """async () => {
  while (!document.querySelector("main[aria-busy=false]")) await new Promise(requestAnimationFrame);
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() / 1000;
}"""


def one_run(length):
    seconds = np.random.default_rng(0).normal(1, 0.003, length).round(3)
    seconds[[0, length // 2]] = 30, 3
    steps = Steps.of(range(length), seconds, loss=np.linspace(11, 8, length).round(3))
    summary = summarize(steps, FACTS).summary
    return Run(
        id="0" * 16, name="long", time=FIRST_NIGHT, outcome="ok", facts=FACTS, summary=summary, steps=steps
    )


def year(count):
    rng, model = np.random.default_rng(0), one_run(50)
    for night in range(NIGHTS):
        for series, seconds in enumerate(rng.normal(1, 0.01, count).tolist()):
            slow, run_id = series % 10 == 0 and night > 100 + series, rundir.content_id(series, night)
            yield replace(
                model,
                id=run_id,
                name=f"model{series // 4}",
                labels={"batch": str(series % 4)},
                time=FIRST_NIGHT + timedelta(night),
                summary=replace(model.summary, step_time=StepTime(49, *[seconds * (1 + 0.08 * slow)] * 6)),
                suspects={"jax": "0.8.2" if slow else "0.8.1", "setting.run_name": run_id, **SETTINGS},
                context=Context(commit=f"{night:040x}", branch="main"),
                command=f"python train.py run_name={run_id}",
            )


def build(name, runs):
    if not Path(f"{name}.db").exists():
        with Store(f"{name}.db", write=True) as store:
            store.add(runs)
    began = time.perf_counter()
    argv = [sys.executable, "-m", "stepwatch", "report", "--html", name, "--store", f"{name}.db"]
    with subprocess.Popen(argv) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    sizes = [file.stat().st_size for file in Path(name).rglob("*.*")]
    print(
        f"{name}: built in {time.perf_counter() - began:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of "
        f"processor); {len(sizes)} files, {sum(sizes) / 1e6:.1f} MB; load average {os.getloadavg()[0]:.1f}"
    )


def open_pages(browser, name):
    """From the start of navigation until painted, with nothing cached: the median of five."""
    index, page = Path(name, "index.html").absolute().as_uri(), browser.new_page()
    page.goto(index)
    page.evaluate(DRAWN)
    key, run = page.evaluate("[site.series[0].key, site.series[0].run]")
    for title, path in {"overview": "", "series": f"series/{key}", "run": f"run/{key}/{run}"}.items():
        seconds = []
        for _ in range(5):
            page.close()
            page = browser.new_page()
            page.goto(f"{index}#/{path}", wait_until="domcontentloaded")
            seconds.append(page.evaluate(DRAWN))
        print(f"{name}: the {title} opens in {median(seconds):.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument(
        "--keep", metavar="DIR", help="a folder in which to keep the stores for the next time"
    )
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(options.keep or folder)
        build("year", year(options.series))
        build("million", map(one_run, [1_000_000]))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        for name in ("year", "million"):
            open_pages(browser, name)


if __name__ == "__main__":
    main()
