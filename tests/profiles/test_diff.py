import pytest

from stepwatch.analysis.profiles.profile_diff import family
from stepwatch.model.profile import Kernel
from tests.profiles.traces import torch_trace


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("fusion.123", "fusion.7.remat2", True),
        ("loop_add_fusion_3.kd", "loop_add_fusion", True),
        (
            "Cijk_Ailk_Bljk_BBS_BH_MT256x128x64_MI16x16x1_SN",
            "Cijk_Ailk_Bljk_BBS_BH_MT128x96x32_MI32x32x1",
            True,
        ),
        ("ampere_sgemm_32x32_sliced1x4_tn", "ampere_sgemm_128x64_tn", True),
        (
            "sm90_xmma_gemm_bf16_tn_tilesize128x128x64_stage3",
            "sm90_xmma_gemm_bf16_tn_tilesize64x256x64_stage4",
            True,
        ),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", "nvjet_tst_256x128_64x4_1x2_h_bz_TNT", True),
        ("flash_fwd<Traits<128, 64, 4>>", "flash_fwd<Traits<128, 128, 8>>", True),
        ("Cijk_Ailk_Bljk_BBS_MT256x128x64", "Cijk_Alik_Bljk_BBS_MT256x128x64", False),
        ("sm90_xmma_gemm_bf16_tn", "sm90_xmma_gemm_f32_tn", False),
        ("loop_add_fusion", "loop_multiply_fusion", False),
    ],
)
def test_kernels_match_across_compilations(one, other, same):
    assert (family(Kernel(one, "gemm", 1, 1)) == family(Kernel(other, "gemm", 1, 1))) == same


def trace(name, steps, kernels, gap=0):
    events, at = [], 0
    for kernel, length in list(kernels.items()) * steps:
        events.append((kernel, 0, at, length))
        at += length + gap
    return torch_trace(name, events, steps)


def test_the_change_is_per_step_with_new_and_vanished_kernels(cli):
    a = trace("a.json", 2, {"fusion.1": 10, "gemm_128x64": 50, "old": 5})
    b = trace("b.json", 4, {"fusion.9": 10, "gemm_64x64": 58, "sort.3": 20}, gap=4)
    found = cli.json("profile", "diff", a, b)
    rows = [
        (k["name"], round(k["before"] * 1e6), round(k["after"] * 1e6), k["status"]) for k in found["kernels"]
    ]
    assert rows == [
        ("sort.3", 0, 20, "new"),
        ("gemm_64x64", 50, 58, None),
        ("fusion.9", 10, 10, None),
        ("old", 5, 0, "vanished"),
    ]
    assert found["unexplained"] == pytest.approx(12e-6)
    assert "explains +0.023, and +0.012 is unexplained" in cli("profile", "diff", a, b).stdout


def test_profiles_without_steps_give_totals_unless_told(cli):
    a, b = torch_trace("a.json", [("k", 0, 0, 10)]), torch_trace("b.json", [("k", 0, 0, 30)])
    assert "--steps" in cli("profile", "diff", a, b).stderr
    (kernel,) = cli.json("profile", "diff", a, b, "--steps", 1, "--steps", 3)["kernels"]
    assert kernel["before"] == pytest.approx(kernel["after"])
