"""A step's five parts on each rank, the straggler, and the cause of a slowdown. Times are in microseconds."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.profiles.profile_diff import difference
from stepwatch.flows.read.profiles import read_profile
from stepwatch.reports.ranks import why_sentence
from tests.profiles.traces import gpu_job
from tests.reading.logs import write

USUAL = (1_000, 2_000, 100_000)
PARTS = ("compute", "communication", "waiting", "input", "host")


def job_with(rank, slow):
    return [slow if rank in (each, "all") else USUAL for each in range(4)]


def sets_of(shared):
    manifest = json.loads((shared / "corpus/ranks/MANIFEST.json").read_text())
    return {
        entry["path"]: (entry, read_profile(str(shared / "corpus/ranks" / entry["path"])))
        for entry in manifest
    }


def test_every_set_of_the_corpus_agrees_with_its_manifest(shared):
    sets = sets_of(shared)
    for path, (entry, profile) in sets.items():
        truth, straggler = entry["truth"], profile.parts.straggler
        assert profile.steps == entry["figures"]["steps"], path
        assert (straggler and straggler.rank) == truth["slow_rank"], path
        if truth.get("others_wait_for_a_peer") or truth["slow_rank"] is not None:
            assert (straggler.part, straggler.moves) == (truth["cause"], "slow_rank_by_step" in truth), path
        else:
            assert straggler is None, path
        told = truth["cause"] != "cannot be told"
        assert profile.parts.knows_waiting == told
        for found, stated in zip(profile.parts.ranks, entry["figures"]["ranks"], strict=True):
            waiting = stated["wait_exposed"] * told
            compute, communication = (
                stated["compute"] + stated["copies"],
                stated["collective_exposed"] - waiting,
            )
            expected = compute, communication, waiting, stated["idle_input"], stated["idle_other"]
            # The manifest counts the tail of the step before, which is 1.3 ms on two of the DLRM's ranks.
            close = pytest.approx(expected, abs=max(0.015 * stated["step"], 1.4))
            assert [1000 * getattr(found, part) for part in PARTS] == close, (path, found.rank)
        if path.startswith("gloo"):
            cause = difference(sets["gloo/a_healthy"][1], profile).slowdown.cause
            assert (
                (cause.part, cause.rank) == (truth["cause"], truth["slow_rank"])
                if cause
                else "healthy" in path
            )
            if truth["planted_ms_a_step"]:
                assert 1000 * cause.seconds == pytest.approx(truth["planted_ms_a_step"], rel=0.07)
    dlrm = sets["real/dlrm_8xV100"][1].parts.ranks
    waiting, communication = (
        sum(getattr(rank, part) for rank in dlrm) for part in ("waiting", "communication")
    )
    assert waiting / (waiting + communication) == pytest.approx(0.97, abs=0.01)
    resnets = (sets[f"real/resnet50_num_workers_{workers}"][1] for workers in (4, 0))
    assert why_sentence(difference(*resnets).slowdown) == "24% slower: the job waits 57 ms a step for input"


@pytest.mark.parametrize(
    ("rank", "slow", "sentence"),
    [
        (2, (1_000, 2_000, 300_000), "177% slower: rank 2 (node-2) computes 200 ms a step longer"),
        (1, (190_000, 2_000, 100_000), "167% slower: rank 1 (node-1) waits 190 ms a step for input"),
        (3, (1_000, 52_000, 100_000), "44% slower: rank 3 (node-3) loses 50 ms a step more to its host"),
        ("all", (1_000, 202_000, 100_000), "177% slower: every rank loses 200 ms a step more to its host"),
        ("all", (1_000, 2_000, 90_000), None),
    ],
)
def test_the_cause_is_the_part_that_grew_and_never_the_waiting(rank, slow, sentence):
    before = read_profile(gpu_job("a", [USUAL] * 4))
    after = read_profile(gpu_job("b", job_with(rank, slow), clocks=7_000_000))
    assert why_sentence(difference(before, after).slowdown) == sentence


def test_a_wait_that_most_ranks_have_is_not_averaged_with_the_rest():
    before = read_profile(gpu_job("a", [USUAL] * 4))
    after = read_profile(gpu_job("b", [USUAL, *[(190_000, 2_000, 100_000)] * 3]))
    assert why_sentence(difference(before, after).slowdown) == (
        "167% slower: each of ranks 1 (node-1), 2 (node-2) and 3 (node-3) waits 190 ms a step for input"
    )


@pytest.mark.parametrize(
    ("slow", "who"), [(2, "each of ranks 0 (node-0) and 1 (node-1)"), (5, "each of 5 ranks out of 12")]
)
def test_all_slow_ranks_are_told(cli, slow, who):
    a = gpu_job("a", [USUAL] * 12)
    b = gpu_job("b", [(1_000, 2_000, 300_000)] * slow + [USUAL] * (12 - slow))
    assert f"{who} computes 200 ms a step longer" in cli("profile", "diff", a, b).stdout
    assert f"{who} holds the others up" in cli("profile", "show", b).stdout
    assert cli.json("profile", "diff", a, b)["cause"]["ranks"] == list(range(slow))


def test_two_captures_of_a_job_have_its_devices_and_its_time_a_step():
    one, _ = (read_profile(gpu_job(f"both/{name}", [USUAL] * 4)) for name in "ab")
    both = read_profile("both")
    assert both.devices == 4
    assert both.kernels[0].seconds * both.scale == pytest.approx(one.kernels[0].seconds * one.scale)


def test_the_commands_give_the_ranks_the_straggler_and_the_cause(cli):
    a, b = gpu_job("a", [USUAL] * 4), gpu_job("b", job_with(2, (1_000, 2_000, 300_000)))
    shown = cli.json("profile", "show", b)
    expected = {
        "step": 0.313,
        "compute": 0.1,
        "communication": 0.01,
        "waiting": 0.2,
        "input": 0.001,
        "host": 0.002,
    }
    assert {key: shown["ranks"][0][key] for key in expected} == pytest.approx(expected)
    assert shown["straggler"] == {"rank": 2, "part": "compute", "seconds": pytest.approx(0.2), "moves": False}
    assert cli.json("profile", "show", a)["straggler"] is None
    cause = cli.json("profile", "diff", a, b)["cause"]
    assert (cause["rank"], cause["part"], cause["seconds"]) == (2, "compute", pytest.approx(0.2))
    assert "rank 2 (node-2) holds the others up" in cli("profile", "show", b).stdout


def test_a_slower_network_is_blamed_only_where_every_rank_is_there():
    a, b = gpu_job("a", [USUAL] * 4), gpu_job("b", [USUAL] * 4, transfer=90_000)
    assert difference(read_profile(a), read_profile(b)).slowdown.cause.part == "communication"
    gpu_job("b", job_with(2, (1_000, 2_000, 300_000)))
    Path("b/rank-2.json").unlink()
    found = difference(read_profile(a), read_profile(b))
    assert (found.slowdown.cause, [note.code for note in found.notes]) == (None, ["ranks-missing"])


def test_an_old_straggler_is_not_blamed_for_what_all_ranks_gained():
    before = [USUAL, USUAL, (1_000, 2_000, 150_000)]
    after = [(81_000, python, compute) for _, python, compute in before]
    cause = difference(read_profile(gpu_job("a", before)), read_profile(gpu_job("b", after))).slowdown.cause
    assert (cause.part, cause.rank) == ("input", None)


def test_a_straggler_that_moves_is_found_though_the_means_agree():
    folder = gpu_job("a", lambda rank, step: (1_000, 2_000, 300_000) if rank == step else USUAL, steps=4)
    straggler = read_profile(folder).parts.straggler
    assert (straggler.rank, straggler.part, straggler.moves) == (None, "compute", True)


def test_ranks_whose_collectives_do_not_end_together_name_nobody():
    for rank, seed in enumerate((1, 2)):
        rng = random.Random(seed)
        lengths = [(0, 0, rng.randint(1, 9) * 100_000) for _ in range(8)]
        gpu_job(f"job{rank}", lambda _, step, lengths=lengths: lengths[step], steps=8)
        write(f"mixed/rank-{rank}.json", Path(f"job{rank}/rank-{rank}.json").read_bytes())
    profile = read_profile("mixed")
    assert (profile.parts.straggler, profile.notes[-1].code) == (None, "ranks-unmatched")


def test_each_group_of_ranks_meets_by_itself():
    def of_group(ranks):
        def change(rank, events):
            return [e | {"args": e["args"] | {"Process Group Ranks": ranks}} for e in events]

        return change

    gpu_job("fast", [USUAL] * 4, transfer=1_000, change=of_group("[0, 1]"))
    gpu_job("slow", [USUAL] * 4, transfer=50_000, change=of_group("[2, 3]"))
    for rank in range(4):
        write(f"job/{rank}.json", Path(f"{'fast' if rank < 2 else 'slow'}/rank-{rank}.json").read_bytes())
    assert [rank.waiting for rank in read_profile("job").parts.ranks] == pytest.approx([0] * 4, abs=1e-6)


def test_in_a_pipeline_receiving_is_waiting():
    def receives(rank, events):
        return [
            e | {"args": e["args"] | {"Collective name": "recv"}} if "nccl" in e["name"] else e
            for e in events
        ]

    parts = read_profile(gpu_job("a", [USUAL, (1_000, 2_000, 200_000)], change=receives)).parts
    assert (parts.ranks[0].waiting, parts.straggler.rank) == (pytest.approx(0.11), 1)


def with_an_empty_last_step(rank, events):
    last = next(event for event in events if event["name"] == "ProfilerStep#2")
    return [*events, last | {"name": "ProfilerStep#3", "ts": last["ts"] + last["dur"], "dur": 50}]


def with_kernels_from_before(rank, events):
    return [events[0] | {"ts": 1e9 - 900_000, "args": {"correlation": 99_999}}, *events]


def with_a_kernel_that_runs_over(rank, events):
    short = events[0] | {
        "name": "fill",
        "ts": events[0]["ts"] - 1,
        "dur": 2e6,
        "args": {"correlation": 99_999},
    }
    return [short, events[1] | {"ts": short["ts"] - 1, "args": short["args"]}, *events]


def with_one_rank_a_step_late(rank, events):
    return [e for e in events if rank or e["name"] == "ncclAllReduce" or e["ts"] >= 1e9 + 113_000]


@pytest.mark.parametrize(
    "change",
    [
        with_an_empty_last_step,
        with_kernels_from_before,
        with_a_kernel_that_runs_over,
        with_one_rank_a_step_late,
    ],
)
def test_only_whole_steps_count(change):
    profile = read_profile(gpu_job("a", [USUAL] * 2, change=change))
    assert [rank.step for rank in profile.parts.ranks] == pytest.approx([0.113] * 2)
    assert sum(profile.categories.values()) * profile.scale == pytest.approx(0.113)
    assert profile.kernels[0].seconds * profile.scale == pytest.approx(0.1)


OWN = st.tuples(st.integers(0, 9_000), st.integers(0, 9_000), st.integers(1_000, 90_000))


@given(st.lists(OWN, min_size=2, max_size=4), st.integers(1, 4), st.booleans())
def test_the_parts_are_those_that_were_planted(tmp_path_factory, own, steps, ahead):
    if ahead:  # a host that runs ahead keeps its device busy
        own = [(0, 0, compute) for *_, compute in own]
    profile = read_profile(str(gpu_job(tmp_path_factory.mktemp("job"), own, steps, ahead=ahead)))
    last = max(map(sum, own))
    for found, (loading, python, compute) in zip(profile.parts.ranks, own, strict=True):
        expected = [compute, 10_000, last - loading - python - compute, loading, python]
        assert [1e6 * getattr(found, part) for part in PARTS] == pytest.approx(expected, abs=0.01)


def test_rocprofs_processes_are_ranks_and_the_pause_before_the_first_step_counts(cli):
    for process, compute in ((71, 100), (72, 100), (73, 300)):
        rows = []
        for start in range(0, 1530, 510):
            rows += [f"gemm,{start},{start + compute}", f"ncclDevKernel,{start + compute},{start + 310}"]
        write(f"out/{process}_kernel_trace.csv", ["Kernel_Name,Start_Timestamp,End_Timestamp", *rows])
    shown = cli.json("profile", "show", "out", "--steps", 3)
    assert [shown["ranks"][0][part] * 1e9 for part in PARTS] == pytest.approx([100, 10, 200, 0, 200])
    assert (shown["straggler"]["rank"], shown["straggler"]["part"]) == (2, "compute")


def test_a_jax_step_on_a_gpu_is_that_of_its_log(shared):
    [rank] = read_profile(str(shared / "corpus/gpu/flash")).parts.ranks
    assert (rank.step, rank.compute) == pytest.approx((0.178, 0.177), rel=0.01)
    assert 0 < rank.input < 0.001
