"""The `checks:` key of a suite."""

import pytest
from pydantic import ValidationError

from stepwatch.model.policy import Limit, Policy
from stepwatch.suite.checks import Checks


def test_a_benchmark_refines_its_suite():
    suite = Checks(min_change="1%", silence="3d", limits=["mfu >= 0.4", "peak_memory_bytes <= 2 GiB"])
    benchmark = Checks(min_change="0.02", limits="MFU>=30%", ignore="loss")
    assert benchmark.over(suite.over(Policy())) == Policy(
        min_change=0.02,
        silence=3 * 86400,
        limits=(Limit("mfu", ">=", 0.3), Limit("peak_memory_bytes", "<=", 2**31)),
        ignore=frozenset({"loss"}),
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min_change": 5}, "write '1%'"),
        ({"noise": "nan"}, "from 0 up to 100%"),
        ({"limits": ["mfu >= 40"]}, "write '40%'"),
        ({"limits": ["mfu = 0.4"]}, "not a limit"),
        ({"limits": ["step_time <= 4 GB"]}, "not a unit"),
        ({"silence": "soon"}, "36h"),
        ({"ignore": ["stall"]}, "Did you mean 'stalls'"),
        ({"threshold": 1}, "Extra inputs"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(ValidationError, match=message):
        Checks(**given)
