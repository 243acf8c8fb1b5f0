import json
import re
import zipfile

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import FACTS, make_run
from tests.profiles.traces import torch_trace
from tests.reading.logs import write

TOKEN = "hf_" + "a1B2" * 8


def regression():
    """Ten good nights and a slow one, with a profile on each side."""
    facts = FACTS | {"secrets": ["MY_PASS"]}
    nights = [
        make_run(
            1 + 0.001 * (n % 3) + 0.3 * (n == 10),
            n,
            suspects={"jax": f"0.8.{n // 10}"},
            facts=facts,
            command="go",
        )
        for n in range(11)
    ]
    made = [make_run(2, night, trial="profile") for night in (9.5, 10.5)]
    Workspace().save([*nights, *made])
    for run, length in zip(made, (1e5, 4e5), strict=True):
        torch_trace(
            rundir.path_of(run.id) / "profiles/a.pt.trace.json", [(f"gemm {TOKEN}", 0, 0, length)], steps=1
        )
    return nights, made


def test_a_bundle_has_it_all_but_the_secrets(cli, monkeypatch):
    nights, made = regression()
    monkeypatch.setenv("MY_PASS", "open sesame")
    log = f"open sesame {TOKEN} https://me:pw1@host/ hf_access_token: abcdefgh99 tokens: 4096"
    write(rundir.path_of(nights[10].id) / "logs/rank0.log", [log])
    assert nights[9].id in cli("bundle", "llama", "-o", "out/bug.zip").stderr
    with zipfile.ZipFile("out/bug.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert re.sub(r"\*+", "*", files[f"runs/{nights[10].id}/logs/rank0.log"]) == (
        "* * https://me:*@host/ hf_access_token: * tokens: 4096\n"
    )
    assert not any(TOKEN in text for text in files.values())
    assert all(json.loads(files[f"runs/{run.id}/profiles/a.pt.trace.json"]) for run in made)
    assert "jax: 0.8.0 → 0.8.1" in files["README.txt"]
    assert f"first bad: runs/{nights[10].id}, 2026-01-11 03:00 UTC\n  go" in files["README.txt"]


def test_with_no_regression_there_is_no_bundle(cli):
    Workspace().save([make_run()])
    assert "no open regression" in cli("bundle", status=2).stderr
