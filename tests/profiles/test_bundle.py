import json
import re
import zipfile

from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.launchers.redaction import masked, secrets_pattern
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
        "* * https://*@host/ hf_access_token: * tokens: 4096\n"
    )
    assert not any(TOKEN in text for text in files.values())
    assert all(json.loads(files[f"runs/{run.id}/profiles/a.pt.trace.json"]) for run in made)
    assert "jax: 0.8.0 → 0.8.1" in files["README.txt"]
    assert f"first bad: runs/{nights[10].id}, 2026-01-11 03:00 UTC\n  go" in files["README.txt"]


def test_with_no_regression_there_is_no_bundle(cli):
    Workspace().save([make_run()])
    assert "no open regression" in cli("bundle", status=2).stderr


@given(st.integers(0, 40000), st.integers(500, 20000))
def test_a_secret_is_masked_wherever_a_file_is_cut(place, size):
    data = b"x " * place + f"{TOKEN} password=hunter22hunter ".encode() + b"y" * 9000
    found = b"".join(masked((data[at : at + size] for at in range(0, len(data), size)), secrets_pattern([])))
    assert found == data.replace(TOKEN.encode(), b"*" * len(TOKEN)).replace(b"hunter22hunter", b"*" * 14)


def test_secrets_are_masked_however_they_are_written_and_figures_are_not(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "p@ss word")
    monkeypatch.setenv("MAX_TOKENS", "131072")

    def hidden(text):
        return b"".join(masked([text.encode()], secrets_pattern([]))).decode()

    for text in (
        '{"WANDB_API_KEY": "%s"}',
        "{'hf_access_token': '%s'}",
        r"{\"password\":\"%s\"}",
        "login --hub-token %s --x",
        "AWS_SECRET_ACCESS_KEY = %s",
        "Authorization: Basic %s",
        "https://hooks.slack.com/%s",
        "-----BEGIN PRIVATE KEY-----%s-----END",
    ):
        assert hidden(text % ("0aB/" * 16)) == text % ("*" * 64)
    assert hidden("?p=p%40ss+word") == "?p=***********"
    figures = '{"tokens": 131072, "seconds_per_token": 0.00123456, "eos_token": "<|endoftext|>"}'
    assert hidden(figures) == figures
