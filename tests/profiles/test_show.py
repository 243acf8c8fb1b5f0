import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.flows.read.profiles import read_profile
from stepwatch.readers.profiles import chrome
from stepwatch.readers.profiles.arrays import elements
from tests.profiles.traces import ROCPD, micros, torch_trace, tpu_trace
from tests.reading.logs import write

TOTALS = {"kernel_time_ns": 1e9, "kernel_time_us": 1e6, "gpu_stream_time_ps": 1e12}


def test_every_profile_of_the_corpus_agrees_with_its_manifest(cli, shared):
    entries = json.loads((shared / "corpus/public/MANIFEST.json").read_text())
    entries = [entry for entry in entries if entry["format"] in ("rocprof", "trace", "xplane")]
    assert entries
    for entry in entries:
        kernels, facts = (
            cli.json("profile", "show", shared / "corpus/public" / entry["file"])["kernels"],
            entry["facts"],
        )
        calls = [facts[key] for key in ("dispatches", "kernel_events", "gpu_stream_events") if key in facts]
        assert calls in ([], [sum(kernel["calls"] for kernel in kernels)]), entry["file"]
        for key in TOTALS.keys() & facts.keys():
            assert sum(kernel["seconds"] for kernel in kernels) * TOTALS[key] == pytest.approx(
                facts[key], rel=1e-5
            )
        assert kernels[0]["name"].startswith(facts.get("top_kernel_starts_with", ""))
        assert len(kernels) == facts.get("distinct_kernels", len(kernels))


def test_gpu_planes_read_as_jax_reads_them(shared):
    jax = pytest.importorskip("jax", minversion="0.7")  # 0.6 has no reader
    for file in shared.glob("corpus/public/xplane/*"):
        expected = Counter()
        for plane in jax.profiler.ProfileData.from_file(str(file)).planes:
            for line in plane.lines if "/device:GPU" in plane.name else ():
                for event in line.events:
                    expected[event.name] += event.duration_ns / 1e9
        assert {k.name: k.seconds for k in read_profile(str(file)).kernels} == pytest.approx(dict(expected))


def test_jaxs_two_formats_agree_and_a_folder_counts_once(shared):
    (folder,) = shared.glob("corpus/captured/maxtext-profile-base/tensorboard/plugins/profile/*")
    whole, trace = read_profile(str(folder)), read_profile(str(folder / "vm.trace.json.gz"))
    assert (whole.steps, trace.steps, [Path(file).name for file in whole.files]) == (3, 3, ["vm.xplane.pb"])
    assert {k.name: k.seconds for k in whole.kernels} == pytest.approx(
        {k.name: k.seconds for k in trace.kernels}
    )


def test_overlap_counts_once_and_hidden_communication_stands_apart(cli):
    kernels = [
        ("Cijk_Ailk", 0, 0, 60),
        ("ncclDevKernel", 1, 40, 50),
        ("flash_fwd", 2, 50, 20),
        ("add", 0, 95, 5),
    ]
    shown = cli.json("profile", "show", torch_trace("t.json", kernels, steps=2))
    assert micros(shown["categories"]) == {
        "gemm": 60,
        "attention": 10,
        "collectives": 20,
        "other": 5,
        "idle": 5,
    }
    assert shown["hidden_collectives"] == pytest.approx({"seconds": 30e-6, "seconds_per_step": 15e-6})
    assert list(micros(shown["kernels"]).values()) == [60, 50, 20, 5]
    assert "collectives, behind compute" in cli("profile", "show", "t.json").stdout


def test_a_loop_keeps_only_its_own_time_and_hides_no_collective(cli):
    inside = [
        ("fusion.1", "convolution fusion", 10, 30),
        ("while.2", "while", 40, 50),
        ("all-gather.3", "", 45, 40),
    ]
    shown = cli.json("profile", "show", tpu_trace("t.json", [("while.1", "while", 0, 100), *inside]))
    assert micros(shown["kernels"]) == {"all-gather.3": 40, "fusion.1": 30, "while.1": 20, "while.2": 10}
    assert micros(shown["categories"]) == {"gemm": 30, "collectives": 40, "other": 30}
    assert shown["steps"] == 1


EVENT = st.tuples(
    st.sampled_from(["gemm", "nccl", "add"]), st.integers(0, 3), st.integers(0, 40), st.integers(1, 20)
)


@given(st.lists(EVENT, min_size=1, max_size=12))
def test_categories_are_the_moments_that_something_ran(kernels):
    profile = read_profile(torch_trace("t.json", kernels))
    moments = {moment for _, _, start, length in kernels for moment in range(start, start + length)}
    assert sum(profile.categories.values()) == pytest.approx((max(moments) + 1 - min(moments)) * 1e-6)
    assert sum(profile.categories.values()) - profile.categories["idle"] == pytest.approx(len(moments) * 1e-6)


def test_ranks_are_averaged_per_device():
    for rank in range(2):
        torch_trace(f"p/rank{rank}.pt.trace.json", [("gemm", 0, 0, 10 + 20 * rank)], steps=2)
    profile = read_profile("p")
    assert (profile.devices, profile.kernels[0].seconds * profile.scale) == (2, pytest.approx(10e-6))


@given(st.lists(EVENT, max_size=30), st.integers(1, 900), st.sampled_from([None, 1]))
def test_a_trace_reads_as_json_does_however_it_is_cut(kernels, size, indent):
    data = Path(torch_trace("t.json", kernels, indent=indent)).read_bytes()
    batches = elements((data[at : at + size] for at in range(0, len(data), size)), "traceEvents")
    assert [event for _, batch in batches for event in batch] == json.loads(data)["traceEvents"]


@pytest.mark.parametrize("agent", ["Agent_Id", "Queue_Id,Thread_Id,Agent_Id"])
def test_rocprofs_traces_add_up_to_its_statistics(cli, agent):
    ids = ",".join(["4"] * len(agent.split(",")))
    rows = [
        f'"KERNEL_DISPATCH",{ids},"k<{n % 2}, int>",{10**16 + 9 * n},{10**16 + 9 * n + 20 - n}'
        for n in range(9)
    ]
    write("out/77_kernel_trace.csv", [f"Kind,{agent},Kernel_Name,Start_Timestamp,End_Timestamp", *rows])
    write("out/77_kernel_stats.csv", ["Name,Calls,TotalDurationNs", '"k<0, int>",5,80', '"k<1, int>",4,64'])
    copy = f"MEMORY_COPY,MEMORY_COPY_HOST_TO_DEVICE,0,4,{10**16 + 100},{10**16 + 130}"
    header = "Kind,Direction,Source_Agent_Id,Destination_Agent_Id,Start_Timestamp,End_Timestamp"
    write("out/77_memory_copy_trace.csv", [header, copy])
    traced, stated = (
        cli.json("profile", "show", "out"),
        cli.json("profile", "show", "out/77_kernel_stats.csv"),
    )
    assert micros(traced["kernels"]) == micros(stated["kernels"]) == {"k<0, int>": 0.08, "k<1, int>": 0.064}
    assert (traced["devices"], micros(traced["transfers"])) == (1, {"MEMORY_COPY_HOST_TO_DEVICE": 0.03})


@pytest.mark.parametrize("total", ["1234000", "1234000.0", "1,234,000", "1.234.000", "1\xa0234\xa0000,00"])
def test_statistics_that_a_spreadsheet_saved(cli, total):
    file = write("k.csv", ["```", "Kernel Name;Calls;Total Duration (ns)", f"a\xa0b;2;{total}", "```"])
    assert micros(cli.json("profile", "show", file)["kernels"]) == {"a b": 1234}


@pytest.mark.parametrize("start", ["1.55015E+15", "8.000", "1,234.000"])
def test_a_rounded_or_doubtful_time_is_refused(cli, start):
    file = write("k.csv", ["Name;Start;End", f"k;{start};9000"])
    assert f"with all its digits: {start!r}" in cli("profile", "show", file, status=2).stderr


def test_events_with_impossible_times_are_counted(cli):
    rows = ["Name,Start,End", "k,10,20", "k,30,0", f"k,{10**308},{2 * 10**308}"]
    assert "(2 in all), are left out" in cli("profile", "show", write("k.csv", rows)).stderr


def test_a_rocpd_database_is_read_through_its_views(cli):
    with closing(sqlite3.connect("7_results.db")) as database:
        database.executescript(ROCPD)
    shown = cli.json("profile", "show", "7_results.db")
    assert (shown["devices"], micros(shown["categories"])) == (2, {"gemm": 6, "copies": 1, "idle": 3})


def test_a_trace_that_hit_its_limit_says_so(cli, monkeypatch):
    monkeypatch.setattr(chrome, "_JAX_LIMIT", 500)
    for count, warned in ((498, True), (900, False)):
        file = tpu_trace("t.json", [("fusion", "", n, 1) for n in range(count)])
        assert ("cut short" in cli("profile", "show", file).stderr) == warned
    trace = json.loads(Path(torch_trace("t.json", [("add", 0, 0, 1)])).read_text())
    trace["traceEvents"] += [{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel"}] * 50
    assert "buffer" in cli("profile", "show", write("t.json", [json.dumps(trace)])).stderr


def test_users_add_categories(cli, monkeypatch):
    monkeypatch.setenv("STEPWATCH_CATEGORIES", write("own.yaml", ["norms: [rmsnorm, layer_norm]"]))
    shown = cli.json("profile", "show", torch_trace("t.json", [("RMSNorm_fwd", 0, 0, 9)]))
    assert micros(shown["categories"]) == {"norms": 9}
    write("own.yaml", ["norms: ['(']"])
    assert "own.yaml" in cli("profile", "show", "t.json", status=2).stderr


def refused(cli, content):
    result = cli("profile", "show", write("bad", content), status=2)
    return result.stderr.startswith("stepwatch: bad: ") and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"hello\n",
        b"{}",
        b"[1, 2]",
        b'{"traceEvents": []}',
        bytes(range(256)),
        b"SQLite format 3\0",
    ],
    ids=range(7),
)
def test_a_foreign_file_is_refused(cli, content):
    assert refused(cli, content)


def test_a_cut_file_is_refused(cli, shared):
    for pattern in ("xplane/*conv*", "trace/*alexnet*", "rocprof/v3-llm*", "rocprof/*.db"):
        data = next(shared.glob(f"corpus/public/{pattern}")).read_bytes()
        assert refused(cli, data[: len(data) * 2 // 3]), pattern
        assert pattern != "trace/*alexnet*" or refused(cli, gzip.decompress(data)[:-9000])


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("triton_poi_fused_all_gather_into_tensor_0", "other"),
        ("triton_red_fused__scaled_dot_product_flash_attention_3", "other"),
        ("triton_tem_fused_mm_1", "gemm"),
        ("bwd_kernel_dk_dv", "attention"),
        ("void deep_ep::intranode::dispatch<8>", "collectives"),
    ],
)
def test_a_kernel_is_in_the_category_of_its_own_work(name, category):
    assert read_profile(str(torch_trace("a.json", [(name, 0, 0, 10)]))).kernels[0].category == category


def test_a_spreadsheets_total_and_padding_are_not_kernels():
    rows = ["Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp", "K,1,add,10,20", "K,1,add ,20,30"]
    profile = read_profile(write("a_kernel_trace.csv", [*rows, "Total,2,,30,50"]))
    assert (profile.devices, [(each.name, each.calls) for each in profile.kernels]) == (1, [("add", 2)])
