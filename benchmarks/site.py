"""Time `stepwatch report --html` over a year of nights, as a whole process, and its pages in Chromium.

    python benchmarks/site.py maxtext.log --series 200

Each run has the settings and facts of the MaxText log, under a run name of its own, which is in seven of their
paths too. It has 50 steps, a commit and one of 16 hosts. One series in ten has changed. A second store holds one
run of a million steps.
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
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.run import STATISTICS, Context, Run
from stepwatch.model.steps import Steps
from stepwatch.store.store import Store

NIGHTS, HOSTS = 365, 16
TODAY = datetime.now(timezone.utc)
FIRST_NIGHT = TODAY - timedelta(NIGHTS)
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)
DRAWN = """async () => {
  while (!document.querySelector("main[aria-busy=false]")) await new Promise(requestAnimationFrame);
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() / 1000;
}"""
PAGES = """() => {
  const [{ key, run }] = site.series, [{ id }] = site.incidents.concat({});
  return {
    overview: "", series: `series/${key}`, run: `run/${key}/${run}`, compare: "compare", table: "table",
    ...(id && { incidents: "incidents", incident: `incident/${id}`, machines: "machines" }),
  };
}"""


def one_run(length, logged):
    seconds = np.random.default_rng(0).normal(1, 0.003, length).round(3)
    seconds[[0, length // 2]] = 30, 3
    steps = Steps.of(range(length), seconds, loss=np.linspace(11, 8, length).round(3))
    facts = logged.facts | {"accelerator": "MI300X", "steps": length}
    summary = summarize(steps, facts).summary
    fields = {"name": "long", "suite": "nightly", "trainer": logged.trainer, "suspects": logged.suspects}
    return Run(id="0" * 16, time=TODAY, outcome="ok", facts=facts, summary=summary, steps=steps, **fields)


def slower(run, factor):
    """Its figures are scaled with its steps, which is quicker than working them out again."""
    times = {name: getattr(run.summary.step_time, name) * factor for name in STATISTICS}
    rates = {
        name: value / factor for name, value in run.summary.metrics.items() if "per_second" in name and value
    }
    summary = replace(
        run.summary,
        step_time=replace(run.summary.step_time, **times),
        outliers=tuple(replace(each, seconds=each.seconds * factor) for each in run.summary.outliers),
        metrics=run.summary.metrics | rates,
    )
    return replace(
        run, summary=summary, steps=replace(run.steps, seconds=(run.steps.seconds * factor).round(3))
    )


def year(count, logged):
    rng, model = np.random.default_rng(0), one_run(50, logged)
    name = logged.suspects["setting.run_name"]
    named = {key: value for key, value in logged.suspects.items() if f"/{name}" in value}
    named["setting.run_name"] = name
    for night in range(NIGHTS):
        for series, noise in enumerate(rng.normal(1, 0.01, count).tolist()):
            slow, run_id = series % 10 == 0 and night > 100 + series, rundir.content_id(series, night)
            own = {key: value.replace(name, run_id) for key, value in named.items()}
            own |= {"jax": "0.8.2" if slow else "0.8.1", "hosts": f"gpu{rng.integers(HOSTS):02}"}
            yield replace(
                slower(model, noise * (1 + 0.08 * slow)),
                id=run_id,
                name=f"model{series // 4}",
                labels={"batch": str(series % 4)},
                time=FIRST_NIGHT + timedelta(night),
                facts=model.facts | {"run_name": run_id, "wall_seconds": round(80 * noise, 3)},
                suspects=model.suspects | own,
                context=Context(commit=f"{night:040x}", branch="main"),
                command=f"python -m maxtext.train base.yml run_name={run_id}",
            )


def timed(*arguments):
    """The seconds of a whole process, those of the processor with its workers', and its peak memory in MB."""
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "stepwatch", *arguments], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def build(name, runs):
    store = f"{name}.db"
    if not Path(store).exists():
        with Store(store, write=True) as opened:
            opened.add(runs)
    shutil.rmtree(name, ignore_errors=True)
    _, of_check, _ = timed("check", "--store", store)
    seconds, processor, memory = timed("report", "--html", name, "--store", store)
    assert Path(name, "index.html").exists()
    sizes = [file.stat().st_size for file in Path(name).rglob("*.*")]
    print(
        f"{name}: built in {seconds:.1f} s ({processor:.1f} s of processor, against {of_check:.1f} s for `check`; "
        f"{memory:.0f} MB of memory); {len(sizes)} files, {sum(sizes) / 1e6:.1f} MB; "
        f"load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def opened(browser, address):
    """Seconds from the start of navigation until painted, and the processor time of the page's main thread."""
    with browser.new_page() as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(address, wait_until="domcontentloaded")
        seconds = page.evaluate(DRAWN)
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return seconds, metrics["TaskDuration"]


def open_pages(browser, name):
    """With nothing cached: the medians of five."""
    index = Path(name, "index.html").absolute().as_uri()
    with browser.new_page() as page:
        page.goto(index)
        page.evaluate(DRAWN)
        paths = page.evaluate(PAGES)
    for title, path in paths.items():
        seconds, thread = map(
            median, zip(*(opened(browser, f"{index}#/{path}") for _ in range(5)), strict=True)
        )
        print(f"{name}: the {title} page opens in {seconds:.2f} s ({thread:.2f} s of its thread)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", help="the log of a MaxText run, with its settings")
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument(
        "--keep", metavar="DIR", help="a folder in which to keep the stores for the next time"
    )
    options = parser.parse_args()
    [logged] = analyze([options.log])
    print(f"{sum(key.startswith('setting.') for key in logged.suspects)} settings a run")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program is compiled
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(options.keep or folder)
        build("year", year(options.series, logged))
        build("million", (one_run(length, logged) for length in [1_000_000]))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())
        for name in ("year", "million"):
            open_pages(browser, name)


if __name__ == "__main__":
    main()
