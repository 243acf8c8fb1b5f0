import numpy as np
import pytest

from stepwatch import rundir
from stepwatch.model.series import WORKLOAD
from stepwatch.trainers.builtin import train
from tests.launching.helpers import write_suite

pytest.importorskip("jax")
TINY = {"steps": 25, "width": 32, "vocabulary": 32, "sequence_length": 16, "learning_rate": 0.02}


@pytest.mark.usefixtures("long_tests")
def test_it_learns_and_remat_changes_neither_the_losses_nor_the_workload(cli):
    benchmark = {"trainer": "builtin", "matrix": {"remat": ["false", "true"]}}
    write_suite({**benchmark, "settings": {**TINY, "remat": "${{ matrix.remat }}"}})
    plain, remat = cli.json("run", "--accelerator", "cpu")["runs"]
    losses = [rundir.read(rundir.path_of(run["id"])).steps.column("loss") for run in (plain, remat)]
    assert losses[0][-1] < 0.6 * losses[0][0]
    np.testing.assert_allclose(*losses, rtol=1e-3)
    assert (plain["trainer"], plain["steps"]["count"], plain["facts"]["global_batch_size"]) == (
        "builtin",
        25,
        8,
    )
    assert [plain["facts"][key] for key in WORKLOAD] == [remat["facts"][key] for key in WORKLOAD]
    assert (plain["suspects"]["setting.remat"], remat["suspects"]["setting.remat"]) == ("false", "true")
    assert plain["metrics"]["tflops_per_device"] > 0


def test_flops_count_six_a_weight_that_multiplies_and_half_of_attention():
    s = train.Settings(layers=3, width=16, sequence_length=8, vocabulary=11)
    weights = train.initial_weights(s)
    multiplying = weights["head"].size + sum(w.size for layer in weights["layers"] for w in layer.values())
    assert train.flops_per_token(s) == 6 * multiplying + 12 * 3 * 16 * 8 // 2


@pytest.mark.parametrize("word", ["remat=maybe", "steps=0", "steps=1.5", "heads=5", "precision=fp4", "x=1"])
def test_bad_settings_are_refused(word):
    with pytest.raises(ValueError, match=word.partition("=")[0]):
        train.parse([word])
