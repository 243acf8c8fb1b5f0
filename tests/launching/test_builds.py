import subprocess
from pathlib import Path

import pytest

from stepwatch import rundir
from tests.launching.helpers import SECRET, log_of, outcomes, steps, write_suite

PATCH = "--- a/version\n+++ b/version\n@@ -1 +1 @@\n-one\n+patched\n"


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t"]
    return subprocess.check_output(["git", "-C", folder, *identity, *args], text=True).strip()


def commit(folder, text):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "version").write_text(f"{text}\n")
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", text)
    return git(folder, "rev-parse", "HEAD")


def first_lines(runs):
    return [log_of(run).splitlines()[0] for run in runs]


def test_a_source_is_checked_out_at_its_ref_and_its_commit_is_a_suspect(cli, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    commit("part", "inner")
    commit("repo", "zero")
    git("repo", "submodule", "-q", "add", "../part")
    one, two = commit("repo", "one"), commit("repo", "two")
    Path("repo/version").write_text("not committed\n")
    Path("fix.patch").write_text(PATCH)
    benchmark = {"command": f"echo $(cat version part/version); {steps()}", "workdir": "${{ sources.code }}"}
    source = {"git": "repo", "submodules": True}

    def run(*args, status=0, **keys):
        write_suite(benchmark, sources={"code": source | keys})
        return cli.json("run", *args, status=status)["runs"][0]

    runs = [run(), run("--set", "source.code=HEAD~1"), run(ref=one[:8], patches=["fix.patch"])]
    assert first_lines(runs) == ["two inner", "one inner", "patched inner"]
    assert [each["suspects"]["source.code"] for each in runs] == [two, one, one]
    assert "patch does not apply" in run(ref="main", patches=["fix.patch"], status=3)["diagnosis"]["message"]
    assert run(ref="nope", status=3)["control"]["failed_build"] == "code"
    assert Path("repo/version").read_text() == "not committed\n"


@pytest.mark.usefixtures("long_tests")
def test_a_build_runs_once_for_each_value_that_it_uses_and_again_when_an_input_changes(cli):
    commit("repo", "one")
    Path("flags").write_text("a")
    note = "echo $(cat version) ${{ matrix.jax }} | tee -a ${{ suite.dir }}/built >${{ build.output }}/wheel"
    builds = {
        "wheel": {"workdir": "${{ sources.code }}", "command": f"mkdir build; {note}", "inputs": ["flags"]},
        "bundle": {"command": "cp ${{ builds.wheel }}/wheel ${{ build.output }}"},
        "unused": {"command": "touch unused"},
    }
    benchmark = {
        "command": f"cat ${{{{ builds.bundle }}}}/wheel; {steps()}",
        "matrix": {"jax": [6, 8], "n": [1, 2]},
    }
    write_suite(benchmark, sources={"code": {"git": "repo"}}, builds=builds)
    planned = [build["name"] for build in cli.json("run", "--dry-run")["builds"]]
    assert planned == [
        "source code",
        "build wheel[jax=6]",
        "build bundle",
        "build wheel[jax=8]",
        "build bundle",
    ]
    assert not rundir.home().exists()

    assert first_lines(cli.json("run")["runs"]) == ["one 6", "one 6", "one 8", "one 8"]
    one = ["run", "--set", "jax=8", "--set", "n=1"]
    assert "build wheel[jax=8]: cached" in cli(*one).stderr
    Path("flags").write_text("b")
    cli(*one)
    newest = commit("repo", "two")
    (run,) = cli.json(*one)["runs"]
    assert (first_lines([run]), run["suspects"]["source.code"]) == (["two 8"], newest)
    assert Path("built").read_text().splitlines() == ["one 6", "one 8", "one 8", "two 8"]
    assert not Path("unused").exists()


def test_a_failed_build_fails_only_what_needs_it_and_is_not_cached(cli, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    build = {
        "command": 'echo x >>tries; echo "no compiler for $TOKEN"; [ ${{ matrix.v }} = good ]',
        "secrets": "TOKEN",
    }
    needs = {"command": f"ls ${{{{ builds.b }}}}; {steps()}", "matrix": {"v": ["bad", "good"]}}
    write_suite(needs, {"command": steps()}, builds={"b": build})
    runs = cli.json("run", status=3)["runs"]
    assert outcomes(runs) == [("failed", 0), ("ok", 5), ("ok", 5)]
    assert "no compiler for ***" in runs[0]["diagnosis"]["message"]
    assert runs[0]["control"]["failed_build"] == "b"
    cli("run", "--set", "v=bad", "--tags", "b0", "--repeat", "2", status=3)
    assert Path("tries").read_text() == "x\n" * 3


def test_a_build_of_the_suites_own_files_is_never_stale(cli):
    build = {"command": "cp version ${{ build.output }}; echo >>$STEPWATCH_HOME/tries"}
    benchmark = {"command": f"cat ${{{{ builds.b }}}}/version; {steps()}"}

    def built():
        return *first_lines(cli.json("run", "code")["runs"]), len((rundir.home() / "tries").read_text())

    Path("code").mkdir()
    write_suite(benchmark, builds={"b": build}, path="code/suite.yaml")
    Path("code/version").write_text("outside git\n")
    assert [built(), built()] == [("outside git", 1), ("outside git", 1)]
    Path("code/version").write_text("still outside\n")
    assert built() == ("still outside", 2)
    commit("code", "one")
    assert [built(), built()] == [("one", 3), ("one", 3)]
    Path("code/version").write_text("edited\n")
    assert built() == ("edited", 4)
    write_suite(benchmark, builds={"b": build | {"inputs": []}}, path="code/suite.yaml")
    assert built() == ("edited", 5)
    commit("code", "two")
    assert built() == ("edited", 5)


def test_a_build_that_is_not_cached_runs_once_a_command(cli):
    benchmark = {"command": f"ls ${{{{ builds.b }}}}; {steps()}"}
    write_suite(benchmark, benchmark, builds={"b": {"command": "echo x >>tries", "cache": False}})
    cli("run")
    cli("run")
    assert Path("tries").read_text() == "x\n" * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"builds": {"bb": {"command": "x"}}}, "Did you mean 'builds.bb'?"),
        (
            {"builds": {"b": {"command": "${{ builds.c }}"}, "c": {"command": "${{ builds.b }}"}}},
            "b needs c needs b",
        ),
        ({"builds": {"b": {"command": "${{ matrix.v }}"}}}, "unknown placeholder 'matrix.v'"),
        ({"builds": {"b": {}}}, "give either `command` or `dockerfile`"),
        ({"builds": {"../b": {"command": "x"}}}, "will name a folder"),
        ({"sources": {"s": {"git": "https://me:hunter2@example.com/r"}}}, "holds credentials"),
        ({"sources": {"s": {"git": "r", "ref": "--help"}}}, "git would not take"),
        ({"targets": {"t": {"slurm": {"partition": "p"}}}}, "no effect without `launcher: slurm`"),
        (
            {
                "builds": {"b": {"command": "x"}},
                "targets": {"t": {"launcher": "kubernetes", "container": {"image": "i"}}},
            },
            "Build them into an image",
        ),
    ],
)
def test_mistakes(cli, keys, message):
    write_suite({"command": "ls ${{ builds.b }}"}, **keys)
    error = cli("list", status=2).stderr
    assert message in error
    assert "hunter2" not in error


def test_a_source_may_be_a_shallow_checkout_on_no_branch(cli):
    commit("origin", "one")
    write_suite(
        {"command": f"cat version; {steps()}", "workdir": "${{ sources.code }}"},
        sources={"code": {"git": "ci"}},
    )
    git(".", "init", "-q", "ci")
    for text in ("two", "three"):
        commit("origin", text)
        git("ci", "fetch", "-q", "--depth=1", "../origin", "main")
        git("ci", "checkout", "-q", "--detach", "FETCH_HEAD")
        assert first_lines(cli.json("run")["runs"]) == [text]


def test_a_fetch_that_was_killed_fails_no_later_night(cli):
    commit("repo", "one")
    write_suite(
        {"command": f"cat version; {steps()}", "workdir": "${{ sources.code }}"},
        sources={"code": {"git": "repo"}},
    )
    cli("run")
    [mirror] = rundir.home().glob("sources/*.git")
    (mirror / "refs/heads/main.lock").touch()
    commit("repo", "two")
    assert first_lines(cli.json("run")["runs"]) == ["two"]
