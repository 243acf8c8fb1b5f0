import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.model.run import Diagnosis, Note
from stepwatch.model.steps import Steps
from stepwatch.model.wire import steps_from_bytes, steps_to_bytes
from tests.builders import make_run


def test_a_run_reads_back_whole():
    run = make_run(
        labels={"jax": "3.10"},
        suspects={"jax": "0.8.2"},
        warnings=(Note("few-steps", "few"),),
        diagnosis=Diagnosis("oom", "device-memory", "Out of memory.", "Shrink it.", rank=3),
    )
    back = rundir.read(rundir.write(run))
    assert replace(back, steps=run.steps) == run
    assert steps_to_bytes(back.steps) == steps_to_bytes(run.steps)


@given(st.lists(st.floats()))
def test_every_float_survives(values):
    steps = Steps.of(range(len(values)), values, loss=values)
    back = steps_from_bytes(steps_to_bytes(steps))
    np.testing.assert_array_equal(back.seconds, steps.seconds)
    np.testing.assert_array_equal(back.column("loss"), steps.seconds)


def test_a_column_whose_name_has_half_a_character_survives():
    steps = Steps.of([0], [1.0], **{"loss\udc80": [2.0]})
    assert steps_from_bytes(steps_to_bytes(steps)).column("loss\udc80").tolist() == [2.0]


def test_a_directory_without_its_last_file_is_not_finished():
    done, cut = rundir.write(make_run(night=0)), rundir.write(make_run(night=1))
    (cut / rundir.RUN_FILE).unlink()
    assert list(rundir.finished(rundir.home())) == [done]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "newer stepwatch"), ({"steps": None}, "damaged"), ({"id": "../x"}, "damaged")],
)
def test_what_cannot_be_read_is_refused(change, message):
    file = rundir.write(make_run()) / rundir.RUN_FILE
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=message):
        rundir.read(file.parent)
