"""The smallest straggler that is found, how often one is named where there is none, and what the hook costs.

python -m benchmarks.stragglers PYTHON_WITH_TORCH

Four real gloo ranks train with DDP. Sleeping stands for 100 ms of work a step, and rank 2 sleeps longer by turns.
One job is cut into logs of 20 steps, and another into profiles of 5.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from stepwatch import analyze
from stepwatch.flows.read.profiles import read_profile
from stepwatch.trainers.torch_hook.command import HOOK

WORK, SLOW = 0.1, 2
DELAYS = [0, 0, 0, 0, 0, 0.002, 0.003, 0.005, 0.01, 0.02] * 20
"""Of each log or profile."""
TRAINING = """
import json, sys, time, torch
work, slow, delays, steps, folder = json.loads(sys.argv[1])
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
profiler = folder and torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=0, warmup=1, active=steps - 1),
    on_trace_ready=lambda done: done.export_chrome_trace(f"{folder}/{done.step_num // steps - 1}/rank{rank}.json"),
)
profiler and profiler.start()
for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(steps * len(delays), 64))):
    time.sleep(work + delays[step // steps] * (rank == slow))
    model(batch).sum().backward()
    optimizer.step()
    profiler and profiler.step()
"""
COST = """
import statistics, sys, time, torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0)
batches = iter(torch.utils.data.DataLoader(torch.ones(6001, 2)))
def step():
    began = time.thread_time()
    model(next(batches)).sum().backward()
    optimizer.step()
    return time.thread_time() - began
step()
optimizers, iterator = sys.modules["torch.optim.optimizer"], torch.utils.data.dataloader._BaseDataLoaderIter
tables = (optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks,
          model.module.bias._post_accumulate_grad_hooks)
hooks, fetch, times = [dict(table) for table in tables], iterator.__next__, ([], [])
for hooked in [False, True] * 60:
    for table, own in zip(tables, hooks):
        table.update(own) if hooked else table.clear()
    iterator.__next__ = fetch if hooked else fetch.__wrapped__
    times[hooked].extend(step() for _ in range(50))
if torch.distributed.get_rank() == 0:
    print(statistics.median(times[True]) - statistics.median(times[False]))
"""
"""Prints the hook's processor seconds a step. It takes the hook out and puts it back by turns, so that load cancels."""


def torchrun(python, folder, program, *arguments, ranks=4, hooked=True):
    (folder / "train.py").write_text(program)
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(folder / "hook") if hooked else ""}
    alone = ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
    argv = [python, "-m", "torch.distributed.run", *alone, f"--nproc-per-node={ranks}", folder / "train.py"]
    return subprocess.run([*argv, *arguments], env=env, capture_output=True, text=True, check=True)


def from_logs(python, folder, steps=20):
    """The rank that each log names: None for none, and -1 for one that moves."""
    done = torchrun(python, folder, TRAINING, json.dumps([WORK, SLOW, DELAYS, steps, None]))
    logs = [[] for _ in DELAYS]
    for line in done.stderr.splitlines():
        if line.startswith('stepwatch: {"step"'):
            logs[json.loads(line.removeprefix("stepwatch: "))["step"] // steps].append(line)
    for lines in logs:
        (folder / "train.log").write_text("\n".join(lines) + "\n")
        straggler = analyze(folder / "train.log")[0].facts.get("straggler")
        yield straggler and (-1 if straggler["moves"] else straggler["rank"])


def from_profiles(python, folder, steps=6):
    for number in range(len(DELAYS)):
        (folder / str(number)).mkdir()
    torchrun(python, folder, TRAINING, json.dumps([WORK, SLOW, DELAYS, steps, str(folder)]), hooked=False)
    for number in range(len(DELAYS)):
        straggler = read_profile(str(folder / str(number))).parts.straggler
        yield straggler and (-1 if straggler.moves else straggler.rank)


def main(python):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "hook").mkdir()
        shutil.copy(HOOK, folder / "hook")
        seconds = float(torchrun(python, folder, COST, ranks=2).stdout)
        print(
            f"the hook costs {seconds * 1e6:.0f} microseconds a step, {seconds / 0.05:.2%} of 50 ms",
            flush=True,
        )
        for source in (from_profiles, from_logs):
            named = Counter(zip(DELAYS, source(python, folder), strict=True))
            for delay, trials in sorted(Counter(DELAYS).items()):
                right = named[delay, SLOW] if delay else 0
                wrong = trials - right - named[delay, None]
                print(
                    f"{source.__name__:14} {delay / WORK:4.0%} late: {right:3} right, {wrong} wrong of {trials}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1])
