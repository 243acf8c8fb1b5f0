import os

import pytest

from tests.launching.helpers import write_suite
from tests.reading.logs import write

TRAINING = """
import json, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
facts = {"devices": dist.get_world_size(), "words": sys.argv[1:]}
sys.stdout.write(f"stepwatch: {json.dumps({'facts': facts})}\\n")
for step in range(8):
    started = time.perf_counter()
    loss = model(torch.ones(4, 8)).square().mean()
    loss.backward()
    record = {"step": step, "seconds": time.perf_counter() - started, "loss": loss.item(), "rank": dist.get_rank()}
    sys.stdout.write(f"stepwatch: {json.dumps(record)}\\n")
dist.destroy_process_group()
"""


def test_real_torchrun_starts_a_process_for_each_device(cli):
    python = os.environ.get("STEPWATCH_TEST_TORCH") or pytest.skip("STEPWATCH_TEST_TORCH is not set")
    benchmark = {"trainer": "torchrun", "python": python, "entrypoint": write("train.py", [TRAINING])}
    benchmark |= {"settings": {"note": "a $(b)", "compile": ""}, "env": {"GLOO_SOCKET_IFNAME": "lo"}}
    write_suite(benchmark, targets={"t": {"accelerator": "cpu", "devices_per_node": 2}})
    (run,) = cli.json("run")["runs"]
    assert (run["steps"]["count"], run["facts"]["devices"], run["facts"]["ranks"]) == (8, 2, 2)
    assert run["facts"]["words"] == ["--note=a $(b)", "--compile"]


def test_several_nodes_meet_at_the_first(cli):
    write_suite(
        {"trainer": "torchrun", "entrypoint": "a.train", "nodes": 2}, targets={"t": {"launcher": "slurm"}}
    )
    argv = cli.json("run", "--dry-run")["jobs"][0]["argv"]
    assert '--node-rank="$NODE_RANK" --master-addr="$MASTER_ADDR"' in argv[2]
    assert argv[-2:] == ["-m", "a.train"]


def test_primus_runs_direct(cli):
    write_suite({"trainer": "primus", "config": "a.yaml", "settings": {"steps": 5}})
    argv = cli.json("run", "--dry-run")["jobs"][0]["argv"]
    assert " ".join(argv) == "./primus-cli direct -- train pretrain --config a.yaml --steps 5"
