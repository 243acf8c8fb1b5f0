"""Every parser, with good input of its kind. Whatever a file holds, the end is a result or a StepwatchError.

Here each gets a little seeded damage. `benchmarks/fuzz.py` searches for longer, guided by coverage.
"""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.summary.writer.record_writer import RecordWriter

from stepwatch import rundir
from stepwatch.analysis.profiles.logged_ranks import logged_parts
from stepwatch.errors import StepwatchError, UserError
from stepwatch.exchange import perf_csv, summary_json, tidy_csv, training_summary
from stepwatch.flows.judge.check import check
from stepwatch.flows.judge.detect import detect_table
from stepwatch.flows.keep import event_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.read import artifacts
from stepwatch.flows.read.analyze import analyze
from stepwatch.flows.read.profiles import read_profile
from stepwatch.flows.transfer import importing
from stepwatch.launchers import gpus, kubernetes, slurm, staging
from stepwatch.launchers.kubernetes_manifests import CONTAINER, FIRST_RANK, RUN_LABEL
from stepwatch.model import xla
from stepwatch.model.fields import parse_duration
from stepwatch.model.job import Job
from stepwatch.model.policy import Limit, parse_share
from stepwatch.model.record import event_to_json, incident_of
from stepwatch.model.run import Declared
from stepwatch.model.target import Target as LaunchTarget
from stepwatch.model.wire import run_to_json, steps_to_bytes, steps_to_json
from stepwatch.readers import accelerators
from stepwatch.readers.bytes.grouping import grouped
from stepwatch.readers.bytes.sources import InputFile, sources
from stepwatch.readers.dialect import typed
from stepwatch.readers.documents import spelling
from stepwatch.readers.profiles.categories import categoriser
from stepwatch.reports.terminal.profiles import profile_text, profile_to_json
from stepwatch.reports.terminal.runs import runs_table
from stepwatch.services.context import web_address
from stepwatch.store import selection
from stepwatch.store.git.address import parse_address
from stepwatch.store.git.branch import BranchFile
from stepwatch.suite.cases import plan
from stepwatch.suite.load import load_suite
from stepwatch.suite.placeholders import fill_script
from stepwatch.trainers.live import Watcher
from tests.builders import FIRST_NIGHT, make_run
from tests.doctor.cards import rocm_smi
from tests.exchange.samples import MAD, maxtext_run
from tests.exchange.test_benchmark_action import data_js, entry
from tests.profiles.traces import ROCPD, ROCPROF_JSON, gpu_job, torch_trace, tpu_trace, xplane
from tests.reading.bars import Screen
from tests.reading.logs import header, maxtext, stamped, tarred, write, zipped
from tests.reading.test_described import FOLD, MINE, TIMED_BY_STAMPS, litgpt
from tests.reading.test_described import STEPS as DESCRIBED
from tests.reading.test_events import ENCODINGS, packed, training
from tests.reading.test_general import TIMED as GENERAL
from tests.reading.test_general import log as general_log
from tests.reading.test_steps_and_totals import SUMMARY, dicts
from tests.reading.test_steps_and_totals import header as announced
from tests.reading.test_trainers import LINES
from tests.store import git_server
from tests.verdicts.nights import nights

EXAMPLES = Path(__file__).parents[1] / "examples"
BAR = " 5%|#| {n}/9 [00:0{n}<00:09, 1.00it/s]\r{{'loss': 2.5, 'epoch': 0.1}}"
MLLOG = ':::MLLOG {{"time_ms": {n}000, "key": "block_st{end}", "metadata": {{"samples_count": {n}}}}}'
FACTS = 'stepwatch: {"facts": {"devices": 4, "precision": "bf16", "steps": 3}, "suspects": {"jax": "0.8"}}'
LOG = "\n".join(maxtext()[:6]).encode()
BENCHES = [entry(n, "jmh", a=(1.5, "ms/op"), b=(9, "ops/s"), c=(2, "tokens/s")) for n in (0, 1)]
RUN = maxtext_run(labels={"jax": "1"})
VALUES = {"matrix.a": "1", "matrix.b": "it's $x", "env.HOME": ""}


@dataclass(frozen=True)
class Target:
    read: Callable[[bytes], object]
    """Works in the current folder."""
    good: Callable[[], Sequence[str | bytes]]
    corpus: Sequence[str] = ()
    """Further seeds for the longer search, among the third-party files."""
    refusal: type[Exception] = StepwatchError

    def samples(self):
        return [each if isinstance(each, bytes) else each.encode() for each in self.good()]

    def attempt(self, data):
        with suppress(self.refusal):
            self.read(data)


def text(data):
    return data.decode(errors="surrogateescape")


def shown(runs):
    json.dumps([run_to_json(run) for run in runs], allow_nan=False)
    return runs_table(runs).encode(), [steps_to_bytes(run.steps) for run in runs]


def log(data):
    return shown(analyze([write("input", data)]))


def logs():
    return [
        "\n".join([*header(steps=6, num_slices=1, ici_fsdp_parallelism=-1), *stamped(maxtext())][:10]),
        "\n".join(line.format(n=n) for line in LINES.values() for n in (1, 2, 3)),
        "\n".join(
            [FACTS, *(f"{rank}: {LINES['stepwatch'].format(n=n)}" for n in range(4) for rank in (0, 1))]
        ),
        "\n".join(BAR.format(n=n) for n in range(1, 7)),
        "\n".join(MLLOG.format(n=n, end=("art", "op")[n % 2]) for n in range(6)),
        '{"log_history": [{"step": 1, "loss": 2.5}, {"step": 2, "loss": 2.4}]}',
    ]


def described_logs():
    steps = [*DESCRIBED.values(), *TIMED_BY_STAMPS.values()]
    return [
        *("\n".join(stamped([step.format(n=n) for n in (1, 2, 3)], [2] * 3)) for step in steps),
        "\n".join(litgpt(every=2)),
        "\n".join(f"Progress on:train {n}it/1.00kit rate:2.0s/it elapsed:0{n}:00" for n in (1, 2, "3k")),
        "\n".join(f"[token={n}/9]:\n Train time/batch: {n}\n Train time/sample: {n}" for n in (1, 2, 3)),
    ]


def bars_and_dictionaries():
    titles = ("Epoch 1/2", "Epoch 0", "Training", "1|2|Loss: 2.5")
    return [
        *(bytes(Screen().fill(3, 2, title).fill(3, 2, title)) for title in titles),
        "\n".join(
            [*announced(), *dicts(range(50, 201, 50), more=lambda n: {"num_tokens": n, "train_runtime": n})]
        ),
        "\n".join([*dicts(range(150, 601, 150)), SUMMARY]),
    ]


def general_logs():
    lines = [*GENERAL.values(), "Epoch {e}/3\n{now} batch {i}/20 loss 2.5"]
    return [
        *("\n".join(general_log(line, count=4, length=20)) for line in lines),
        "".join(f"it [{n}/9] loss=2.5 took 5ms\n 5%|#| {n}/9 [00:01<00:09, 2.0s/it]\n" for n in range(4)),
        "Epoch 1/2\n9/9 [==] - 3s 327ms/step - loss: 2\nEpoch 2/2\n9/9 [==] - 9s 1s/step - loss: 2",
    ]


def wandb_records(data):
    """As `event_records`."""
    framed = [b":W&B\xe1\xbe\0"]
    for record in data[:30_000].split(b"|||"):
        framed += [struct.pack("<IHB", zlib.crc32(b"\1" + record), len(record), 1), record]
    return log(b"".join(framed))


def wandb_run():
    from wandb.proto.wandb_internal_pb2 import Record

    def items(**values):
        return [{"key": key, "value_json": json.dumps(value)} for key, value in values.items()]

    records = [
        Record(run={"run_id": "a", "config": {"update": items(optimizer={"lr": 0.1})}}),
        *(Record(history={"item": items(_step=n, _timestamp=1.7e9 + n, loss=2.5)}) for n in range(4)),
        Record(exit={"exit_code": 1}),
    ]
    return [b"|||".join(record.SerializeToString() for record in records)]


def mlflow_folder(data):
    for name, content in zip(("meta.yaml", "params/lr", "metrics/loss"), data.split(b"|||"), strict=False):
        write(f"mlruns/0/{'a' * 32}/{name}", content)
    return shown(analyze(["mlruns"]))


def mlflow_database(data):
    """The tables are sound, and their values are damaged."""
    Path("mlflow.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        database.execute("CREATE TABLE runs (run_uuid, name, status, start_time, lifecycle_stage)")
        database.execute("CREATE TABLE params (run_uuid, key, value)")
        database.execute("CREATE TABLE metrics (run_uuid, key, step, timestamp, value, is_nan)")
        for table, *cells in (line.split(",") for line in data.decode(errors="replace").split("\n")):
            values = [None if cell == "null" else typed(cell) for cell in cells]
            with suppress(sqlite3.Error, ValueError, OverflowError):
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)
    return shown(analyze(["mlflow.db"]))


def arrivals(data):
    write("run/nodes/rank0.jsonl", data)
    return shown(analyze([write("run/logs/rank0.log", [f"step {n} loss 2" for n in range(4)])]))


def live(data):
    watcher = Watcher()
    return [watcher.feed(data[at : at + 200]) for at in range(0, len(data), 200)]


def pattern(data):
    found = r"(?P<step>\S+)/(?P<total>\S+) (?:(?P<ms>\S+)ms|at (?P<elapsed_seconds>\S+)) (?P<tokens>\S+)"
    return shown(analyze([write("input", data)], Declared(pattern=found)))


def event_records(data):
    """Messages get their checksums here, as damage to a file would seldom get past those."""
    writer = RecordWriter(file := io.BytesIO())
    for record in data.split(b"|||"):
        writer.write(record)
    return log(file.getvalue())


def records_of(data):
    records = []
    while data:
        size = int.from_bytes(data[:8], "little")
        records.append(data[12 : 12 + size])
        data = data[16 + size :]
    return b"|||".join(records[:14])


def unpacked(data):
    with ExitStack() as stack:
        names = ("input", "input.tar")
        return [list(each.blocks([])) for name in names for each in sources(write(name, data), stack)]


def archives():
    inner = {"a/train.log": LOG, "b.log.gz": gzip.compress(LOG, mtime=0)}
    return [
        *(codec.compress(LOG) for codec in (bz2, lzma, zstd)),
        inner["b.log.gz"],
        *(zipped(method, **inner) for method in (0, 8, 12, 14)),
        zipped(**{"inner.zip": zipped(**inner), "inner.tgz": gzip.compress(tarred(**inner), mtime=0)}),
        tarred(**inner).rstrip(b"\0") + bytes(1024),
    ]


def run_files():
    return json.dumps({"format": 1, **run_to_json(RUN)}), json.dumps(steps_to_json(RUN.steps))


def run_directory(data):
    run, _, steps = data.partition(b"\n")
    write(f"run/{rundir.RUN_FILE}", run)
    write(f"run/{rundir.STEPS_FILE}", gzip.compress(steps))
    return shown(analyze(["run"]))


def artifact(data):
    try:
        with mock.patch.dict(os.environ, STEPWATCH_HOME="adopted"), ExitStack() as stack:
            found = [artifacts.carried_in(write(name, data), [], stack) for name in ("a.zip", "a.tar")]
            return [each.copy_files(run.id) for each in filter(None, found) for run in each.runs]
    finally:
        shutil.rmtree("adopted", ignore_errors=True)


def artifacts_of_a_run():
    run, steps = (each.encode() for each in run_files())
    files = {
        "runs/a/run.json": run,
        "runs/a/steps.json.gz": gzip.compress(steps, mtime=0),
        "runs/a/logs/0": LOG,
    }
    return [zipped(**files), tarred(**files).rstrip(b"\0") + bytes(1024)]


def profile(data):
    return shown_profile(write("input", data))


def shown_profile(path):
    found = read_profile(path)
    return json.dumps(profile_to_json(found), allow_nan=False), profile_text(found, 5).encode()


def traces():
    kernels, loop = (
        [("gemm", 0, 0, 9), ("nccl", 1, 5, 9)],
        [("while", "while", 0, 9), ("fusion", "gemm", 1, 2)],
    )
    return [Path(torch_trace("t", kernels, 1)).read_bytes(), Path(tpu_trace("t", loop)).read_bytes()]


def databases():
    Path("t.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("t.db")) as database:
        database.executescript(f"PRAGMA page_size = 512; {ROCPD}")
    return [Path("t.db").read_bytes()]


def suite(data):
    return [check_case(case) for case in plan(load_suite(Path(write("input", data))))[:3]]


def results(data):
    with mock.patch.object(Workspace, "save", return_value=[]):
        return shown(
            importing.import_runs([write("./input", data)], importing.ImportOptions(), Workspace()).runs
        )


def dumps():
    history = {"uuid": "ab" * 32, "description": "t", "date": "2024-03-01 10:00:00 UTC", "step_time": 2.0}
    history |= {
        "throughput": 65536,
        "global_batch_size": 64,
        "num_chips": 64,
        "multislice_topology": "1xv4-8",
    }
    return [
        json.dumps([history]),
        "model_name,start_time,step0,step1,step2,median_step_time,steps_counted\na,2026-01-01,9,1,1,1,3\n",
    ]


def table_in(variable, read):
    def target(data):
        accelerators._load.cache_clear()
        accelerators._names.cache_clear()
        with mock.patch.dict(os.environ, {variable: write("table.yaml", data)}):
            return read()

    return target


def file_names(data):
    names = text(data).split("\n")
    return [(group.name, group.folder) for group in grouped(InputFile(n, io.BytesIO, None, 0) for n in names)]


def figures(data):
    """What a suite or a flag gives as a word."""
    for parse in (parse_duration, parse_share, Limit.parse, spelling.parse_number):
        with suppress(ValueError):
            return parse(text(data))
    return spelling.parse_time(text(data))


def polled(module, launcher, data):
    """A scheduler's tools give this answer to every question."""
    job = Job(id="a1", name="a", folder=Path("job"), argv=("true",), workdir=None, target=LaunchTarget())
    with mock.patch.object(module, "call", return_value=text(data)), mock.patch.object(kubernetes, "PodLog"):
        return launcher().poll({"12" if module is slurm else job.id: job})


def kubectl_answers():
    metadata = {"name": "a", "uid": "u", "labels": {RUN_LABEL: "a1"}}
    ranks = {FIRST_RANK: "0", "batch.kubernetes.io/job-completion-index": "0"}
    pod = {"kind": "Pod", "metadata": metadata | {"ownerReferences": [{"uid": "u"}], "annotations": ranks}}
    ends = {
        "Failed": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        "Suspended": {"waiting": {"reason": "ImagePullBackOff"}},
    }
    for condition, state in ends.items():
        status = {"conditions": [{"type": condition, "status": "True"}]}
        job = {"kind": "Job", "metadata": metadata, "spec": {}, "status": status}
        containers = [{"name": CONTAINER, "state": state}]
        status = {"phase": "Pending", "startTime": "2026-01-01T00:00:00Z", "containerStatuses": containers}
        yield json.dumps({"items": [job, pod | {"status": status}]})


def rank_lines():
    waits = ('"data_wait": 0.2, "peer_wait": 0.01', '"data_wait": 0.01, "peer_wait": 0.2')
    for rank, own in enumerate(waits):
        yield f'stepwatch: {{"rank": {rank}, "host": "node-{rank}"}}'
        yield from (f'stepwatch: {{"step": {n}, "rank": {rank}, "seconds": 0.5, {own}}}' for n in range(7))


def ranks_in_a_log(data):
    runs = analyze([write("input", data)])
    return shown(runs), list(map(logged_parts, runs))


def rank_traces():
    gpu_job("job", [(100, 10, 50), (900, 10, 50)], steps=2)
    return [b"|||".join(path.read_bytes() for path in sorted(Path("job").iterdir()))]


def ranks_in_traces(data):
    for rank, trace in enumerate(data.partition(b"|||")[::2]):
        write(f"ranks/rank-{rank}.json", trace)
    return shown_profile("ranks")


def first_events():
    Workspace("events.db").save(nights([1.0] * 12 + [1.3] * 3))
    return check(workspace=Workspace("events.db")).events


def incident_file(data):
    """The file is named after the first id in it."""
    shutil.rmtree("events", ignore_errors=True)
    name = re.search(rb'"id": "([0-9a-f]{7})"|$', data)[1] or b"0" * 7
    write(f"events/{name.decode()}-{'0' * 16}.json", data)
    return [incident_of(events).state for events in event_files.found_in(Path("events"), [])]


def branch_files():
    remote = git_server.bare_repository(Path(mkdtemp(dir="."), "team.git").absolute())
    Workspace(f"git+{remote}").save([make_run()])
    return [git_server.git(remote, "show", "stepwatch:changes/0000/00/00-0000.jsonl")]


def branch_file(data):
    """git's answers are given here, and the empty tables are made once, so that an input is quick."""
    copies, file = rundir.home() / "branches", BranchFile("changes/0000/00/00-0000.jsonl", "blob")
    with mock.patch("stepwatch.store.git.database.RemoteBranch") as branch:
        if not Path("empty").exists():
            branch().fetch.return_value = None
            with Workspace("git+team.git").open_store():
                shutil.copytree(copies, "empty")
        shutil.copytree("empty", copies, dirs_exist_ok=True)
        branch().fetch.return_value, branch().contents.return_value = "commit", [data]
        branch().files.side_effect = lambda commit: [file] if commit else []
        return shown(Workspace("git+team.git").load([]))


TARGETS = {
    "slurm": Target(
        lambda data: polled(slurm, slurm.SlurmLauncher, data),
        lambda: ["12|PENDING|Priority|stepwatch-a1\n13|RUNNING|None|x\n", "12|CANCELLED by 0\n"],
    ),
    "kubectl": Target(lambda data: polled(kubernetes, kubernetes.KubernetesLauncher, data), kubectl_answers),
    "log": Target(log, logs, ("public/*/*.log", "traps/*.log", "captured/*eval/metrics.jsonl")),
    "described": Target(log, described_logs, ("field/*.log",)),
    "bars": Target(log, bars_and_dictionaries, ("field/*bar*.log",)),
    "general": Target(log, general_logs, ("wild/*.log",)),
    "step_table": Target(
        lambda data: shown(analyze([write("steps.csv", data)])),
        lambda: [
            "step,date,loss,dt_ms\n" + "".join(f"{n},2026-03-01 12:00:0{n},2.5,1000\n" for n in range(4))
        ],
    ),
    "wandb_records": Target(wandb_records, wandb_run),
    "mlflow_folder": Target(
        mlflow_folder,
        lambda: [
            "run_name: a\nstatus: 3\nstart_time: 1700000000000|||0.1|||1700000001000 2.5 0\n1700000002000 2 1"
        ],
    ),
    "mlflow_database": Target(
        mlflow_database,
        lambda: [
            "runs,a,b,FINISHED,1700000000000,active\nparams,a,lr,0.1\n"
            + "".join(f"metrics,a,loss,{n},170000000{n}000,2.5,0\n" for n in range(3))
        ],
    ),
    "arrivals": Target(arrivals, lambda: ['{"arrived": "1 10.5 2 11.5"}\n{"arrived": "3 12.5 4 13.5"}\n']),
    "trainers_file": Target(
        table_in("STEPWATCH_TRAINERS", lambda: log("\n".join(FOLD[:14]).encode())), lambda: [MINE]
    ),
    "live": Target(live, logs, ("traps/*.log",)),
    "pattern": Target(pattern, lambda: ["1/9 500ms 8\n2/9 510ms 8\n", "1/9 at 1.5 8\n2/9 at 2.5 8\n"]),
    "event_file": Target(log, lambda: [training(steps="20")[:900]], ("public/tensorboard/*/*",)),
    "event_records": Target(
        event_records,
        lambda: [
            records_of(training(steps="20")),
            records_of(packed(enumerate(encode("loss", 2.5) for encode in ENCODINGS.values()))),
        ],
    ),
    "archive": Target(unpacked, archives),
    "artifact": Target(artifact, artifacts_of_a_run),
    "run_directory": Target(run_directory, lambda: ["\n".join(run_files())]),
    "trace": Target(profile, traces),
    "xplane": Target(profile, lambda: [xplane(device) for device in ("/device:GPU:0", "/host:CPU")]),
    "rocprof": Target(
        profile,
        lambda: [
            "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,k,10,20\n1,k,15,30\n",
            "Name,Calls,TotalDurationNs\nk,5,80\n",
            json.dumps(ROCPROF_JSON),
        ],
        ("public/rocprof/*.csv",),
    ),
    "rocpd": Target(profile, databases),
    "suite": Target(suite, lambda: [path.read_bytes() for path in sorted(EXAMPLES.glob("*.yaml"))]),
    "placeholders": Target(
        lambda data: fill_script(text(data), VALUES),
        lambda: ["a ${{ matrix.a }} \"$(b '${{ matrix.b }}')\" <<END\n${{ env.X || matrix.b || 'x' }}\nEND"],
        refusal=ValueError,
    ),
    "figures": Target(
        figures,
        lambda: ["1h30m", "01:30:00", "1%", "mfu >= 40%", "1.234,5", "4 Mar 2026 19:00 +0100", "13/1/26"],
        refusal=ValueError,
    ),
    "selection": Target(
        lambda data: selection.parse(text(data)).holds(RUN),
        lambda: ["llama[jax=0.8.2],since=7d,until=2026-03-31T22:00,latest=3,outcome!=oom"],
    ),
    "summary_json": Target(
        results, lambda: [summary_json.summary_json([RUN])[0], '{"a": {"median_step_time": 1.5}}']
    ),
    "perf_csv": Target(results, lambda: [MAD, perf_csv.perf_csv([RUN])], ("public/perf_csv/*",)),
    "tidy_csv": Target(
        results,
        lambda: [
            "date,name,value\n2026-03-30,llama,5.668\n2026-03-31,llama,5.671\n",
            tidy_csv.runs_csv([RUN], tidy_csv.Choice()),
            "\n".join(tidy_csv.steps_csv([RUN], tidy_csv.Choice()).splitlines()[:5]),
        ],
    ),
    "data_js": Target(results, lambda: [Path(data_js({"Benchmark": BENCHES})).read_bytes()]),
    "table_dumps": Target(results, dumps),
    "training_summary": Target(
        lambda data: training_summary.step_rows("t", text(data), FIRST_NIGHT),
        lambda: [
            "I0219 22:41:07.123 1 x.py:9] train step 1: {'a/ar_softmax_cross_entropy/total_loss': nan, 'b': [1]}"
        ],
    ),
    "detect": Target(
        lambda data: detect_table(write("input", data)),
        lambda: [
            "series;date;value\n" + "".join(f"a;2026-01-{n:02};{1 + n // 9},0{n}\n" for n in range(1, 15))
        ],
    ),
    "accelerators": Target(
        table_in("STEPWATCH_ACCELERATORS", lambda: accelerators.require_accelerator("X1")),
        lambda: ["X1: {peak_tflops: {bf16: 1307.4}, devices: 2, aliases: [ex], vendor: amd, memory_gb: 80}"],
    ),
    "categories": Target(
        table_in("STEPWATCH_CATEGORIES", categoriser), lambda: ["norms: [rms, 'a{2}(b|c)']"]
    ),
    "file_names": Target(
        file_names, lambda: ["a/node1/rank9.log.gz\nb/attempt_0/1/stdout.log\njob.o12\nx.tfevents.1"]
    ),
    "xla_flags": Target(
        lambda data: [
            xla.with_flag(text(data), key[4:], value) for key, value in xla.flags(text(data)).items()
        ],
        lambda: ["--a --b=1 --c='x y' --d=\"\" --e=${{ matrix.e }}"],
    ),
    "git_remote": Target(
        lambda data: web_address(text(data)),
        lambda: ["git@example.com:a/b.git", "https://me:word@example.com:8443/a/b.git"],
    ),
    "git_store_address": Target(
        lambda data: parse_address(text(data)).name,
        lambda: ["git+https://me:word@example.com:8443/a/b.git#perf/x", "git+git@example.com:a/b.git"],
    ),
    "branch_file": Target(branch_file, branch_files),
    "incident_file": Target(
        incident_file, lambda: [json.dumps({"format": 1, "events": list(map(event_to_json, first_events()))})]
    ),
    "rank_lines": Target(ranks_in_a_log, lambda: ["\n".join(rank_lines())]),
    "rank_traces": Target(ranks_in_traces, rank_traces),
    "node_record": Target(
        lambda data: staging.read_record(Path(write("input", data))),
        lambda: ['{"started": 1.5}\n{"exit_code": 0}\n'],
    ),
    "gpus": Target(lambda data: gpus.parse(text(data)), lambda: [rocm_smi(1)], ("public/smi/*",)),
}
ODD = [b"", b"\n", *b'0 -1 nan 1e999 1e308 1e-320 null true [] {} "" " . \xff \\ud800'.split(), b"9" * 30]
CHANGES = st.lists(
    st.tuples(st.integers(0, 10**4), st.sampled_from(ODD) | st.binary(max_size=3)), min_size=1, max_size=4
)


def damaged(sample, changes):
    """With some of its words, or of what stands between them, replaced."""
    pieces = re.split(rb"([\w.]+)", sample)
    for place, piece in changes:
        pieces[place % len(pieces)] = piece
    return b"".join(pieces)


@pytest.mark.parametrize("name", TARGETS)
def test_no_damage_gives_a_traceback(name):
    target, samples = TARGETS[name], TARGETS[name].samples()

    @given(st.sampled_from(samples), CHANGES)
    def damage(sample, changes):
        target.attempt(damaged(sample, changes))

    damage()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"seconds": [44.923, ', '"seconds": ['),
        ('"median": 5.668', '"median": "slow"'),
        ('"min": 5.402', '"min": NaN'),
        ('"labels": {"jax": "1"}', '"labels": []'),
        ('"events": []', '"events": [["a", 1]]'),
        ('"number": [0,', f'"number": [{"9" * 30},'),
        ("+00:00", ""),
    ],
)
def test_an_edited_run_directory_is_refused(old, new):
    with pytest.raises(UserError, match="damaged run directory"):
        run_directory("\n".join(run_files()).replace(old, new).encode())


def test_a_number_too_large_in_a_branch_is_a_damaged_run():
    edited = branch_files()[0].replace('weight\\":[', f'weight\\":[{"9" * 29}')
    with pytest.raises(StepwatchError, match=r"is damaged \(OverflowError"):
        branch_file(edited.encode())


def test_a_step_so_short_that_its_rates_are_infinite_is_refused(cli):
    write("steps.csv", ["id,date,name,step,seconds,tokens", "a,2026-01-01,a,3,1e-320,8"])
    assert "too small to be a measurement" in cli("import", "steps.csv", status=2).stderr


def test_half_a_character_in_json_is_replaced():
    text = dumps()[0].replace('"t"', '"t\\ud800"').replace('"ab', '"\\ud800')
    assert b"t?" in results(text.encode())[0]


@pytest.mark.parametrize("name", TARGETS)
def test_the_samples_are_good(name):
    for sample in TARGETS[name].samples():
        with suppress(UserError if name in ("archive", "artifact") else ()):
            assert TARGETS[name].read(sample) is not None
