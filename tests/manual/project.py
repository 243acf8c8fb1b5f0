"""The project in which the manual's commands run. It has every file, commit and stored run that they name."""

import shutil
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.read.analyze import analyze
from stepwatch.flows.transfer import export
from stepwatch.model.run import Context
from stepwatch.services import outputs
from tests.builders import FIRST_NIGHT
from tests.exchange.samples import VECTOR
from tests.exchange.test_benchmark_action import data_js, entry
from tests.manual.pages import ROOT
from tests.profiles.traces import torch_trace
from tests.reading.logs import TIMES, header, maxtext, stamped, write
from tests.reading.test_events import training
from tests.verdicts.nights import nights, store
from tests.verdicts.trainer import SCRIPT, git, repository

SUITE = """
name: nightly
sources: {maxtext: {git: maxtext}}
checks: {ignore: [compilation]}
benchmarks:
  - name: llama2_7b
    tags: [llama]
    python: "true"
    settings: {steps: 20, remat_policy: minimal, log_median: false}
    command: >
      sh train.sh 1.$(echo $(cat speed ${{ sources.maxtext }}/speed) ${{ settings.remat_policy }}
      ${{ settings.log_median }} ${{ settings.steps }} $XLA_FLAGS | grep -oE 'slow|full|true|xla_b' | wc -l)
"""
"""A trainer that takes no time. Each thing that the manual suspects adds 0.1 s to the steps that it prints."""
TARGETS = """targets:
  here: {}
  mi300x: {accelerator: MI300X}
  cluster: {launcher: slurm, nodes: 2, accelerator: cpu, python: %s}
"""
TUNING = """
name: tuning
checks: {ignore: [compilation]}
targets: {here: {accelerator: cpu}}
benchmarks:
  - name: llama2_7b
    python: "true"
    settings: {batch: 2, remat: full, fast_math: false}
    command: sh tuned.sh ${{ settings.batch }} ${{ settings.remat }} ${{ settings.fast_math }}
"""
TUNED = r"""
echo >> "$COUNT"
awk -v n="$(wc -l < "$COUNT")" -v batch="$1" -v remat="$2" -v fast="$3" 'BEGIN {
  if (batch > (remat == "full" ? 16 : 8)) { print "RESOURCE_EXHAUSTED: Out of memory"; exit 1 }
  seconds = (1.1 + batch * (remat == "full" ? 0.43 : 0.32)) * (fast == "true" ? 0.9 : 1) * (1 + (n * n % 11) / 2000)
  for (i = 0; i < 12; i++) {
    printf "stepwatch: {\"step\": %d, \"seconds\": %f, \"tokens\": %d, ", i, i ? seconds : 9, batch * 4096
    printf "\"loss\": %f}\n", 9 - i * sqrt(batch) / 10 + (fast == "true") * i / 30
  }
}'
"""
"""A trainer with something to tune: less rematerialisation is faster and fits less, and `fast_math` spoils the loss."""
IMAGES = {"jax:0301": 1, "jax:0302": 1, "jax:0303": 1.1}
"""Each with the seconds that a step takes in it."""
IN_IMAGES = """
name: images
targets: {box: {container: {engine: podman, image: "jax:0301", mounts: ["/usr:/usr:ro"]}}}
benchmarks: [{name: llama2_7b, python: "true", command: sh train.sh $SECONDS_A_STEP, env: {COUNT: /tmp/count}}]
"""


def build():
    """Fill the current folder."""
    _suites()
    _logs()
    _other_tools()
    _history()
    outputs.write("summary.json", export.summary_of_logs(analyze(["logs_gemma_2b.log"]), 0)[0])
    shutil.make_archive("runs", "zip", rundir.home() / "runs")
    shutil.copytree(ROOT / "examples", "examples")
    Path(".venv").symlink_to(sys.prefix)


def _suites():
    write("suite.yaml", [SUITE])
    write("nightly.yaml", [SUITE, TARGETS % sys.executable])
    write("tuning.yaml", [TUNING])
    write("tuned.sh", [TUNED])
    write("images.yaml", [IN_IMAGES])
    write("nightlies.txt", IMAGES)
    write("train.sh", [SCRIPT])
    write(".gitignore", ["maxtext"])
    for n in range(7):
        _trace(f"1.{n}.json", 6e5 + n * 1e5)
    git("maxtext", "tag", "3fa9c1d", repository("maxtext", ["fast", "fast", "slow"])[0])
    git("maxtext", "branch", "dev", "3fa9c1d")
    git(".", "tag", "v1.4", repository(".", ["fast", "fast", "slow"])[0])


def _trace(name, gemm):
    kernels = [("ncclAllReduce", 0, 0, 1e5), ("flash_attention", 0, 1e5, 3e5), ("gemm_fp8", 0, 4e5, gemm)]
    torch_trace(name, kernels, steps=1)


def _logs():
    def log(scale):
        times = [time * scale for time in TIMES]
        return [*header(model_name="llama2-7b", steps=20), *maxtext(times)]

    write("llama2_7b.log", maxtext(VECTOR))
    for name in ("train", "before", "results/train", "logs_llama2_7b", "logs_gemma_2b"):
        write(f"{name}.log", log(1))
    write("after.log", log(1.2))
    for n in range(3):
        write(f"old/run{n}.log", log(1 + n / 500))
        write(f"new/run{n}.log", log(1.05 + n / 500))
    write("other.log", (f"iter {n} took 512.{n}" for n in range(10)))
    write("out/tensorboard/events.out.tfevents.1", training(model_name="llama3-8b"))
    _trace("before/trace.json", 6e5)
    _trace("after/trace.json", 6.6e5)


def _other_tools():
    steps = [f"train step {n}: {{'mnist/ar_softmax_cross_entropy/total_loss': 2.31}}" for n in range(20)]
    write("training_summary.txt", stamped(steps))
    values = {"llama": nights([5] * 15 + [5.3] * 10, 0.005), "gemma": nights([1] * 25, 0.005)}
    rows = (f"{name},{run.summary.step_time.median}" for name, runs in values.items() for run in runs)
    write("nightly.csv", ["series,value", *rows])
    data_js({"Benchmark": [entry(0, "customSmallerIsBetter", llama2_7b=(2.4, "s"))]})
    model = "jax_maxtext_train_llama-2-7b_Llama-2-7B"
    write("perf.csv", ["model,performance,metric,status", f"{model},15000,tok_per_s_per_gpu,SUCCESS"])


def _history():
    """33 nights, to last night. Two cases are slower in the last three, one in the last. One is old, one failed."""
    levels = {
        "llama2_7b": [2.4] * 30 + [2.53] * 3,
        "mixtral_8x7b": [3.9] * 30 + [4.03] * 3,
        "gpt3_6b": [1.3] * 32 + [1.325],
        "gemma_2b": [0.62] * 32 + [0.618],
    }
    late = rundir.now() - FIRST_NIGHT - timedelta(days=32.5)
    runs = [
        replace(run, time=run.time + late, suspects=_suspects(night >= 30))
        for name, each in levels.items()
        for night, run in enumerate(nights(each, 0.004, name=name, context=Context(branch="main")))
    ]
    for night, start in ((0, "3fa9c1"), (1, "3f9a"), (32, "77b0e2")):
        runs[night] = replace(runs[night], id=start + runs[night].id[len(start) :])
    store([*runs[1:], replace(runs[9], id=rundir.content_id("failed"), outcome="oom")])
    Workspace().save([replace(runs[0], time=runs[0].time - timedelta(days=90))])
    write(rundir.path_of(runs[0].id) / "logs/rank0.log", maxtext())


def _suspects(changed):
    return {"jax": "0.8.2" if changed else "0.8.1", "setting.remat_policy": "full" if changed else "minimal"}
