"""MaxText's peak memory is that of the compiled step."""

import pytest

from stepwatch.flows.read.analyze import analyze
from tests.reading.logs import header, maxtext, run_of

BEFORE_ANY_STEP = "\tUsing (GB) 8.36 / 59.38 (14.078814%) on cuda:0"
OF_THE_HOST = "\tUsing (GB) 90.1 / 128.0 (70.390625%) -->  Available:37.9"


def estimate(prefix, size):
    return f"{prefix}Total estimated memory size: {size} GB, estimated output size: 8.4 GB."


@pytest.mark.parametrize(
    ("lines", "gib"),
    [
        ([estimate("[train] ", 15.4), estimate("[eval] ", 9.1), BEFORE_ANY_STEP], 15.4),
        ([estimate("", 24.5), BEFORE_ANY_STEP], 24.5),
        (["Total memory size: 41.0 GB, Output size: 6.5 GB, Temp size: 34.5 GB", BEFORE_ANY_STEP], 41),
        ([BEFORE_ANY_STEP, OF_THE_HOST], None),
        ([estimate("[train] ", 0.0)], None),
    ],
)
def test_only_the_train_steps_own_figure_counts(lines, gib):
    run = run_of([*header(), *lines, *maxtext()])
    assert run.summary.metrics["peak_memory_bytes"] == (gib and gib * 2**30)
    assert run.facts.get("memory_basis") == (gib and "compiled step")


@pytest.mark.parametrize(("folder", "gib"), [("flash", 15.4), ("dot-product", 17.9)])
def test_real_runs_on_an_h100(shared, folder, gib):
    (run,) = analyze([str(shared / "corpus/gpu" / folder / "train.log")])
    assert run.summary.metrics["peak_memory_bytes"] == gib * 2**30
