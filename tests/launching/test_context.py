import subprocess

import pytest

from stepwatch.model.run import Context
from stepwatch.services.context import current_context, runner_name, web_address


def test_outside_git_and_ci_nothing_is_known(tmp_path):
    assert current_context(tmp_path) == Context()


def test_the_checkout_gives_the_commit_and_ci_gives_the_branch(tmp_path, monkeypatch):
    def git(*args):
        return subprocess.check_output(["git", "-c", "user.name=t", "-c", "user.email=t@t", *args], text=True)

    git("init", "-q", "-b", "trunk")
    git("commit", "-q", "--allow-empty", "-m", "first")
    git("remote", "add", "origin", "https://me:token@example.com/team/repo.git")
    commit = git("rev-parse", "HEAD").strip()
    assert current_context(tmp_path) == Context(
        repository="https://example.com/team/repo", commit=commit, branch="trunk"
    )

    variables = {
        "SHA": "f" * 40,
        "HEAD_REF": "fix",
        "BASE_REF": "main",
        "REF_NAME": "7/merge",
        "RUN_ID": "12",
    }
    for name, value in (
        variables | {"EVENT_NAME": "pull_request", "ACTOR": "bot", "REPOSITORY": "a/b"}
    ).items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert current_context(tmp_path) == Context(
        repository="https://github.com/a/b",
        commit=commit,
        branch="fix",
        base_branch="main",
        run_id="12",
        ref="7/merge",
        event="pull_request",
        actor="bot",
    )


@pytest.mark.parametrize(
    ("variables", "branches", "host"),
    [
        ("GITHUB_REF_NAME=main RUNNER_NAME=gpu-1", ("main", None), "gpu-1"),
        ("GITHUB_REF_NAME=main RUNNER_NAME=x RUNNER_ENVIRONMENT=github-hosted", ("main", None), None),
        ("GITHUB_REF_NAME=gh-readonly-queue/v/1/pr-7-ab12", ("gh-readonly-queue/v/1/pr-7-ab12", "v/1"), None),
        ("CI_COMMIT_REF_NAME=main CI_RUNNER_DESCRIPTION=gpu,1", ("main", None), "gpu 1"),
        ("JENKINS_URL=x GIT_BRANCH=origin/main NODE_NAME=gpu-1", ("main", None), "gpu-1"),
        ("JENKINS_URL=x BRANCH_NAME=PR-7 CHANGE_BRANCH=fix CHANGE_TARGET=main", ("fix", "main"), None),
        ("BRANCH_NAME=main NODE_NAME=of-kubernetes", (None, None), None),
    ],
)
def test_each_ci_system_gives_its_branches_and_its_runner(tmp_path, monkeypatch, variables, branches, host):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    context = current_context(tmp_path)
    assert ((context.branch, context.base_branch), runner_name()) == (branches, host)


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.com:a/b.git", "https://example.com/a/b"),
        ("ssh://git@example.com:2222/a/b.git", "https://example.com/a/b"),
        ("http://me:p@ss@example.com:8080/a/b/?token=x", "http://example.com:8080/a/b"),
        ("/srv/git/b.git", None),
        ("../b", None),
        ("file:///srv/b", None),
    ],
)
def test_web_address(remote, address):
    assert web_address(remote) == address
