"""Made-up credentials are planted in every way in, and looked for in every way out."""

import gzip
import json
import random
import sqlite3
import string
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.masking import MaskedStream, Masker
from stepwatch.model.run import Diagnosis
from stepwatch.services import web
from tests.builders import make_run

TOKEN = "hf_" + "a1B2" * 8
PLAIN = Masker({})


@pytest.mark.parametrize(
    "text",
    [
        '{"WANDB_API_KEY": "%s"}',
        "{'hf_access_token': '%s'}",
        r"{\"password\":\"%s\"}",
        "login --hub-token %s --x",
        "AWS_SECRET_ACCESS_KEY = %s",
        "  wandb_api_key ........ %s",
        "env: HF_TOKEN_READ=%s,A=1",
        "Authorization: Basic %s",
        "curl -H 'Authorization: Bearer %s'",
        "https://hooks.slack.com/%s",
        "redis://:%s@host",
        "https://%s@github.com/a/b",
        "https://bucket/x?X-Amz-Signature=%s&y=1",
        "\x1b[1mapi_key\x1b[0m: \x1b[32m'%s'\x1b[0m",
        "Command '['train', '--token', '%s']' returned 1",
        "WANDB_API_KEY\t%s",
        "api_key    = b'%s'",
        "│ wandb_key │ %s │",
        "https://host/x?key=%s&y=1",
        "GH_PAT=%s NPM_AUTH=",
        "+ wandb login --relogin %s",
        "docker login -u me -p %s registry",
        "curl -s -u me:%s https://host",
        "https://me@example.com:%s@host",
        "-----BEGIN PRIVATE KEY-----%s-----END",
    ],
)
def test_a_credential_is_told_by_what_stands_around_it(text):
    assert PLAIN.text(text % ("0aB9" * 16)) == text % "***"
    assert PLAIN.text(text % "***") == text % "***"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("> Cookie: %s\nnext", 'theme=dark; sid="a1b2c3"; x=1'),
        ('{"Set-Cookie": "%s","a": "b"}', "sid=YWJj=="),
        ("curl --cookie '%s' x", "sid=a1b2c3"),
        ("mysql -h db -P3306 -u me -p%s perf", "hunter2"),
        ("mysqldump -p'%s' perf", "two words"),
        ("sshpass -p %s ssh -p 2222 host", "hunter2"),
        ('sshpass -p"%s" scp', "a;b c"),
        ("Server=db;Uid=me;Pwd=%s;Port=1", "hun&ter2"),
        ("UID=me;PWD=%s", "{a;b c}"),
        ("machine host login me password %s\nmachine", "hunter2"),
        (r"printf 'machine host\nlogin me\npassword %s'", "hunter2"),
        ("  password %s\r\n", "hunter2"),
        ("<password>%s</password>", "a b&amp;(c"),
        ("<apiKey>%s</apiKey>", "a1b2c3d4e5"),
        ("postgresql://me:%s@db/perf", "a1/b2"),
        ("twine upload -p %s", "pypi-AgE" + "a1_B" * 20),
        ("echo %s |", "dckr_pat_" + "a1-B" * 7),
    ],
)
def test_a_password_is_told_by_the_program_or_the_format_that_takes_it(text, secret):
    assert PLAIN.text(text % secret) == text % "***"
    assert PLAIN.text(text % "***") == text % "***"


@pytest.mark.parametrize("head", ["date,name,value\n2026-01-01,a,", ""])
def test_an_error_quotes_no_credential_nor_the_beginning_of_one(cli, head):
    Path("t.csv").write_text(f"{head}{'x' * 50} s3://me:{'hunter2' * 9}@host\n")
    said = cli("import", "t.csv", status=2).output
    assert "s3://me:***@host" in said
    assert "hunter" not in said


def test_a_token_is_found_after_a_colour_or_an_escape_and_a_password_may_have_any_sign():
    for before in ("\x1b[32m", r"a\n", "me%3A"):
        assert PLAIN.text(before + TOKEN) == f"{before}***"
    assert (
        PLAIN.text(f"s3://ID:a{'/0aB9' * 8}@bucket password='a\"b(c'") == "s3://ID:***@bucket password='***'"
    )


def test_figures_settings_and_code_stay():
    masker = Masker({"MAX_TOKENS": "131072", "X_TOKEN": "131072", "DB_PASSWORD": "stepwatch"})
    for text in (
        '{"tokens": 131072, "seconds_per_token": 0.00123456, "eos_token": "<|endoftext|>"}',
        "tokenizer_path=assets/tokenizer.llama2 max_tokens=100000000 tokens_per_second: 12345.678",
        "moe_token_dispatcher_type ..... alltoall_seq, time per token: 12.34567ms",
        "hf_access_token: None, login(token=args.hf_token), password=os.environ['A'] --token $HF_TOKEN",
        "hf_train_files_of_the_second_kind docker://registry:5000/image@sha256:0123456789abcdef",
        "docker run -u 1000:1000 x; ssh login -p 22222222; wandb login $KEY; cache_key=" + "0a" * 20,
        "forward_pass=enabled ['api_key', 'another_name'] git+ssh://git@host:team/repository@main",
        "PWD=/some/dir OLDPWD=/a pwd=~/work pwd=$PWD pwd=os.getcwd() pwd=C:\\work pwd: error retrieving",
        'mysql -P3306 -p perf; mysql -p$PW; docker run --name mysql -p3306:3306; sshpass -p "$PW" ssh',
        "Cookie: sid=$SID, magic cookie size=1024, login failed: password expired, login <password> <host>",
        "http://host:8080/a@b http://[::1]:80/a@b https://host:${PORT}/a@b gh-action pypi-publish-release-v1",
        "<max_tokens>100000000</max_tokens><password>${env.PASSWORD}</password>",
        "stepwatch-node: /home/me/.stepwatch/runs https://me:${PASSWORD}@host",
    ):
        assert masker.text(text) == text


def test_the_shells_credentials_are_masked_however_they_are_written():
    masker = Masker({"DB_PASSWORD": "p@ss word", "https_proxy": "http://me:pr0xy%21pw@proxy"})
    assert masker.text("?p=p%40ss+word, pr0xy!pw") == "?p=***, ***"


@given(st.integers(0, 40000), st.integers(500, 20000))
def test_a_secret_is_masked_wherever_a_file_is_cut(place, size):
    data = b"x " * place + f"{TOKEN} password=hunter22hunter ".encode() + b"y" * 9000
    found = b"".join(PLAIN.blocks(data[at : at + size] for at in range(0, len(data), size)))
    assert found == data.replace(TOKEN.encode(), b"*" * len(TOKEN)).replace(b"hunter22hunter", b"*" * 14)


def test_a_line_of_nothing_but_assignments_is_left_as_it_is():
    line = b"key=a" * 50_000 + b"("
    assert PLAIN.mask(line) == line


def test_a_private_key_is_masked_when_it_comes_line_by_line():
    lines = [b"-----BEGIN PRIVATE KEY-----\n", b"aB3/" * 16 + b"\n", b"cD4+" * 4 + b"\n", b"-----END\n"]
    assert b"".join(map(MaskedStream(PLAIN).feed, lines)) == b"-----BEGIN PRIVATE KEY-----***-----END\n"


TRAINER = """
import os, pathlib, sys
seen = [*sys.argv[1:], *(os.environ.get(name, "") for name in ("WANDB_API_KEY", "JAX_CACHE", "HF_TOKEN"))]
pathlib.Path("../seen").write_text(" ".join(seen))
for step in range(5):
    print(f"step {step} took 1.0")
if pathlib.Path("../healthy").exists():
    sys.exit(pathlib.Path("../healthy").unlink())
print(*seen, "AWS_SECRET_ACCESS_KEY=" + pathlib.Path("../aws").read_text(), flush=True)
# What stepwatch keeps only while a job runs:
for path in pathlib.Path(os.environ["STEPWATCH_HOME"]).glob("batches/*.json"):
    pathlib.Path("batch.json").write_bytes(path.read_bytes())
raise RuntimeError("refused " + " ".join(seen))
"""


def made_up(seed, names):
    chance = random.Random(seed)
    letters = string.ascii_letters + string.digits
    return {name: "".join(chance.choices(letters, k=chance.randint(12, 40))) for name in names.split()}


def everything_in(folder):
    """Each file, unpacked, and each row of a store."""
    for path in filter(Path.is_file, folder.rglob("*")):
        parts = [path.read_bytes()]
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as store:
                parts += [data for (data,) in store.execute("SELECT data FROM stepwatch_documents")]
        for part in parts:
            with suppress(gzip.BadGzipFile):
                part = gzip.decompress(part)
            yield str(path), part.decode(errors="replace")


@pytest.fixture
def told(cli, monkeypatch):
    """Makes every report and export under out/, and returns all that was shown or posted."""

    def tell():
        posts = []
        monkeypatch.setenv("STEPWATCH_WEBHOOK", "http://127.0.0.1:9/hook")
        monkeypatch.setattr(web, "send", lambda _method, _address, body: posts.append(json.dumps(body)))
        monkeypatch.setattr("time.sleep", lambda _: None)
        commands = [
            ["report", "--html", "out/site", "--markdown", "out/report.md", "--notify"],
            ["runs", "--json"],
            ["check", "--json"],
            ["export", "csv", "--output", "out/runs.csv"],
        ]
        shown = [cli(*command, status=None) for command in commands]
        assert posts, shown[0].output
        assert all(each.exit_code != 2 for each in shown), [each.output for each in shown]
        return [
            ("posts", str(posts)),
            *(("shown", each.output) for each in shown),
            *everything_in(Path("out")),
        ]

    return tell


def assert_none(planted, places):
    assert [(name, place) for place, text in places for name, value in planted.items() if value in text] == []


@pytest.mark.parametrize("seed", range(2))
def test_no_credential_leaves_a_run(seed, cli, told, tmp_path, monkeypatch):
    planted = made_up(seed, "shell url aws wandb setting inherited word option bearer cell")
    (tmp_path / "aws").write_text(planted["aws"])
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    variables = {"HF_TOKEN": planted["shell"], "JAX_CACHE": f"redis://me:{planted['inherited']}@cache/0"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = {"data": f"https://me:{planted['url']}@host/x", "hf_access_token": planted["setting"]}
    settings |= {"tokenizer_path": "assets/tokenizer.llama2", "max_tokens": "100000000"}
    settings["api_key"] = planted["option"]
    words = [f"${{{{ settings.{key} }}}}" for key in ("data", "hf_access_token", "api_key")]
    benchmark = {
        "name": "leaky",
        "command": [sys.executable, "train.py", *words, "--password", planted["word"]],
        "pattern": r"step (?P<step>\d+) took (?P<seconds>\S+)",
        "settings": settings,
        "env": {"WANDB_API_KEY": planted["wandb"]},
    }
    Path("train.py").write_text(TRAINER)
    Path("stepwatch.yaml").write_text(yaml.safe_dump({"name": "s", "benchmarks": [benchmark]}))
    (tmp_path / "healthy").touch()
    shown = [cli("run", "--dry-run", "--json").output, cli("run").output, cli("run", status=3).output]
    seen = (tmp_path / "seen").read_text()
    assert [name for name, value in planted.items() if value not in seen] == ["aws", "bearer", "cell"]

    log = f"Traceback (most recent call last):\nRuntimeError: Bearer {planted['bearer']}xxxx and {planted['shell']}\n"
    (tmp_path / "other.log").write_text(log)
    (tmp_path / "t.csv").write_text(f"name,date,step_time,data\nt,2026-01-01,1,s3://a:{planted['cell']}@b\n")
    shown.append(cli("import", tmp_path / "other.log", tmp_path / "t.csv", status=None).output)
    places = [*told(), *everything_in(rundir.home()), ("batch", Path("batch.json").read_text())]
    assert_none(planted, [*places, ("shown", str(shown))])

    assert len(Workspace().find()) == 4
    [_, run] = Workspace().find(["leaky"])
    kept = {
        "data": "https://me:***@host/x",
        "tokenizer_path": "assets/tokenizer.llama2",
        "max_tokens": "100000000",
    }
    assert {f"setting.{key}": value for key, value in kept.items()}.items() <= run.suspects.items()
    names = {"WANDB_API_KEY": "wandb", "DATA_SECRET": "url", "HF_ACCESS_TOKEN": "setting"}
    names |= {"API_KEY": "option", "COMMAND_SECRET": "word"}
    assert set(run.command.partition(" first.")[0].replace(",", "").split()[2:]) == {*names, "JAX_CACHE"}
    (tmp_path / "seen").unlink()
    env = {name: planted[which] for name, which in names.items()} | variables
    subprocess.run(["bash", "-c", run.command], env=env, check=False, capture_output=True)
    assert (tmp_path / "seen").read_text() == seen


def test_runs_that_were_stored_with_credentials_are_shown_without(told, monkeypatch):
    planted = made_up(7, "shell url key label near")
    monkeypatch.setenv("HF_TOKEN", planted["shell"])
    line = f"RuntimeError: refused {planted['shell']}"
    suspects = {"setting.data": f"https://me:{planted['url']}@host", "env.WANDB_API_KEY": planted["key"]}
    labels = {"data": f"s3://me:{planted['label']}@host"}
    runs = [make_run(1, night, labels=labels) for night in range(6)]
    failed = make_run(1, 6, labels=labels, suspects=suspects, command=f"WANDB_API_KEY={planted['key']} go")
    found = Diagnosis("failed", "exception", line, "", line, "logs/rank0.log", 2)
    Workspace().save([*runs, replace(failed, outcome="failed", diagnosis=found)])
    (logs := rundir.path_of(failed.id) / "logs").mkdir()
    (logs / "rank0.log").write_text(f"AWS_SECRET_ACCESS_KEY={planted['near']}\n{line}\n")
    places = told()
    assert_none(planted, places)
    assert any("AWS_SECRET_ACCESS_KEY=***" in text for _, text in places)
    stored = "".join(text for place, text in everything_in(rundir.home()) if place.endswith(".db"))
    assert planted["url"] in stored
