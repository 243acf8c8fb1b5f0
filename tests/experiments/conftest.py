import os

import pytest


@pytest.fixture
def long_tests():
    """For tests that need no service and take too long for a plain `make test`. `.ci/run` runs them."""
    if not os.environ.get("STEPWATCH_TEST_LONG"):
        pytest.skip("STEPWATCH_TEST_LONG is not set")
