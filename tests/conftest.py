"""What every test gets: a home of its own, no CI variables, and a way to call the command line."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from stepwatch.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Run in an empty folder, with nothing of the caller's stepwatch or CI settings."""
    for name in list(os.environ):
        if name in ("CI", "JENKINS_URL", "STEPWATCH_STORE", "STEPWATCH_ACCELERATORS") or name.startswith(
            ("GITHUB_", "RUNNER_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STEPWATCH_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def suites_never_stop(request, monkeypatch):
    """Most histories of the tests are of a fixed, past year. A test that is about their age asks for `real_ages`."""
    if "real_ages" not in request.fixturenames:
        monkeypatch.setattr("stepwatch.flows.judge.check.stopped_at", lambda subjects, now: None)


@pytest.fixture
def real_ages():
    """A suite whose last run is long ago fails, as it does for users."""


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party logs and series, which is no part of this repository."""
    folder = os.environ.get("STEPWATCH_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STEPWATCH_SHARED does not name the folder of shared test data")
    return Path(folder)


class Cli:
    """`cli("analyze", path)` runs a command in this process and checks its exit status."""

    def __call__(self, *args, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    def json(self, *args, **options):
        def refuse(constant):
            raise AssertionError(f"bare {constant} in JSON")

        return json.loads(self(*args, "--json", **options).stdout, parse_constant=refuse)


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def long_tests():
    """For tests that need no service and take too long for a plain `make test`. `.ci/run` runs them."""
    if not os.environ.get("STEPWATCH_TEST_LONG"):
        pytest.skip("STEPWATCH_TEST_LONG is not set")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI provides every service, so there a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("STEPWATCH_FAIL_ON_SKIP"):
        report.outcome = "failed"
    return report
