"""What a log says of its machine and its software, and what it says twice."""

import pytest

from tests.reading.logs import codes, header, maxtext, run_of, runs_of, write

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def nvidia_smi(name, driver="570.86.15"):
    return [
        f"| NVIDIA-SMI {driver}             Driver Version: {driver}     CUDA Version: 12.8     |",
        f"|   0  {name:30} On  |   00000000:19:00.0 Off |                    0 |",
    ]


@pytest.mark.parametrize(
    ("lines", "accelerator", "suspects"),
    [
        (nvidia_smi("NVIDIA H200"), "H200", {"driver": "570.86.15", "cuda": "12.8"}),
        (nvidia_smi("NVIDIA H100 80G..."), "H100", {}),
        (nvidia_smi("NVIDIA RTX A6000"), "NVIDIA RTX A6000", {}),
        (nvidia_smi("Tesla V100-SXM2..."), None, {"gpu": "Tesla V100-SXM2..."}),
        (["0       2     0x74a5,   28851  43.0°C      142.0W"], "MI325X", {}),
        (
            ["GPU[0]\t\t: Card Series: \t\tAMD Instinct MI300X", "Driver version: 6.8.5"],
            "MI300X",
            {"driver": "6.8.5"},
        ),
        (
            [
                "| AMD-SMI 26.0.0+37d158ab      amdgpu version: 6.14.14  ROCm version: 7.0.0    |",
                "| 0000:05:00.0    AMD Instinct MI355X | 0 %      45 °C   0       240/1400 W |",
            ],
            "MI355X",
            {"driver": "6.14.14", "rocm": "7.0.0"},
        ),
        (
            ["PyTorch version: 2.9.1+cu128", "GPU models and configuration: GPU 0: NVIDIA B200"],
            "B200",
            {"torch": "2.9.1+cu128"},
        ),
        (["RCCL version : 2.22.3-HEAD:7d8d67c", "torch version ........ 2.6.0"], None, {"torch": "2.6.0"}),
        (["Copyright NVIDIA CORPORATION", "An NVIDIA H100 is recommended"], None, {}),
    ],
)
@pytest.mark.parametrize("prefix", ["", "0: "])
def test_the_machine_and_its_software(lines, accelerator, suspects, prefix):
    run = run_of([*(prefix + line for line in lines), *maxtext()])
    assert run.facts.get("accelerator") == accelerator
    assert run.suspects.items() >= suspects.items()


def test_real_tables_of_both_vendors(shared):
    for file, accelerator in (("nvidia-smi-8-b200.txt", "B200"), ("rocm-smi-8-gpus.txt", "MI300X")):
        table = (shared / "corpus/public/smi" / file).read_text().splitlines()
        assert run_of([*table, *maxtext()]).facts["accelerator"] == accelerator


def test_runs_on_different_gpus_are_not_called_a_regression(cli):
    write("a.log", [*nvidia_smi("NVIDIA H200"), *maxtext()])
    write("b.log", [*nvidia_smi("NVIDIA H100 80GB HBM3"), *maxtext([2.2] * 20)])
    output = cli("compare", "a.log", "b.log", status=None).output
    assert "incomparable" in output
    assert "H200" in output


@pytest.mark.parametrize(("tflops", "changed"), [(0.0234, False), (0.03, True)])
def test_rounding_alone_is_no_change_of_the_flop_formula(cli, tflops, changed):
    line = "completed step: {}, seconds: {:.3f}, TFLOP/s/device: {:.3f}, Tokens/s/device: {:.3f}, loss: 2.000"
    for name, seconds, work in (("a.log", 1.0, 0.0234), ("b.log", 1.04, tflops)):
        write(name, [line.format(n, seconds, work / seconds + 1e-5, 8192 / seconds) for n in range(20)])
    assert ("FLOP formula" in cli("compare", "a.log", "b.log", status=None).output) == changed


def test_one_header_describes_every_training_of_a_job():
    runs = runs_of([*nvidia_smi("NVIDIA H200"), *maxtext(), *maxtext()])
    assert [(run.facts["accelerator"], codes(run)) for run in runs] == [("H200", ["several-runs"])] * 2


@pytest.mark.parametrize(
    ("lines", "trainer"),
    [
        (["***** Running training *****", "  Total train batch size (w. parallel) = 64"], "huggingface"),
        (["Config param global_batch_size_to_train_on: 64", "Config param model_name: a"], "maxtext"),
        (["  global_batch_size ....... 64", "  seq_length ....... 2048"], "megatron"),
        (
            [
                "Trainer is initialized with local batch size 8, global batch size 64, sequence length 9, total steps 5"
            ],
            "torchtitan",
        ),
    ],
)
def test_facts_announced_before_a_crash_are_kept(lines, trainer):
    run = run_of([*nvidia_smi("NVIDIA H200"), *lines, OOM])
    assert (run.trainer, run.facts["global_batch_size"], run.facts["accelerator"]) == (trainer, 64, "H200")
    assert not run.warnings


def test_two_values_for_one_step():
    lines = maxtext()
    again = run_of([*lines[:8], *maxtext([2.5], first=7), *lines[8:]])
    assert "Step 7 has two times, 2 and 2.5" in again.warnings[0].message
    two_jobs = [line for pair in zip(lines, maxtext([3.0] * 20), strict=True) for line in pair]
    assert "conflicting-steps" in codes(run_of(two_jobs))
    two_ranks = [line for pair in zip(lines, maxtext([30, 0.4, *[2.01] * 18]), strict=True) for line in pair]
    assert not run_of([*header(), *two_ranks]).warnings
