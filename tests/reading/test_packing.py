"""However a log is prefixed, encoded or packed, it reads like the clean one."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
from pathlib import Path

import fsspec
import pytest
from backports import zstd
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.errors import UserError
from stepwatch.flows.read.analyze import analyze
from stepwatch.readers.bytes import text
from stepwatch.trainers.live import Watcher
from tests.reading.logs import codes, header, maxtext, run_of, tarred, write, zipped

CLEAN = "".join(f"{line}\n" for line in maxtext())


def prefixed(prefix):
    return "".join(prefix + line for line in CLEAN.splitlines(keepends=True)).encode()


FORMS = {
    "srun": prefixed(" 3: "),
    "torchrun": prefixed("[rank0]:[rank0]:"),
    "kubectl": prefixed("[pod/llama-0-x7k2p/main] "),
    "actions": prefixed("2026-05-06T17:13:27.5030800Z "),
    "glog": prefixed("I0813 17:24:26.422194 1399 metric_logger.py:226] "),
    "colour": CLEAN.replace("seconds:", "\x1b[1;32mseconds:\x1b[0m").encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bars": prefixed("Loading:  50%|█| 1/2 [00:01<00:01, 1.00it/s]\r 50%|█| 1/2 [00:01<00:01, 1.00it/s]"),
    "pasted": CLEAN.replace(" ", "\xa0").encode(),
    "glued": CLEAN.replace("\n", " ", 5).encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "invalid bytes": prefixed("é").replace(b"\xc3\xa9", b"\xff\xfe\x00", 21)[3:],
    "hole": b"\0" * 100_000 + CLEAN.encode(),
    "huge line": b"x" * (3 * text.CHUNK) + b"\n" + CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzips": gzip.compress(CLEAN[:500].encode()) + gzip.compress(CLEAN[500:].encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "two zstds": zstd.compress(CLEAN[:500].encode()) + zstd.compress(CLEAN[500:].encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "zip with bzip2": zipped(zipfile.ZIP_BZIP2, **{"a.log": CLEAN}),
    "zip with lzma": zipped(zipfile.ZIP_LZMA, **{"a.log": CLEAN}),
    "zip": zipped(**{"../logs_a.log": "", "b.log.gz": gzip.compress(CLEAN.encode()), "summary.json": "{}"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_like_the_clean_one(form):
    run, clean = run_of(FORMS[form]), run_of(CLEAN.encode())
    assert (run.outcome, run.summary.count, run.summary.step_time) == ("ok", 20, clean.summary.step_time)
    assert run.summary.metrics["final_loss"] == clean.summary.metrics["final_loss"]


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress, lzma.compress])
def test_a_cut_archive_gives_what_it_has(pack):
    packed = pack("\n".join(maxtext([1 + n / 1e4 for n in range(9000)])).encode())
    run = run_of(packed[: len(packed) // 2])
    assert 1000 < run.summary.count < 9000
    assert "damaged-file" in codes(run)


@pytest.mark.parametrize("name", ["checkpoint.tar.xz", "older.log.gz"])
def test_a_damaged_file_in_a_folder_is_named_and_fails_no_other(name):
    write("job/train.log", CLEAN.encode())
    write(f"job/{name}", (lzma.compress if name.endswith("xz") else gzip.compress)(CLEAN.encode())[:14])
    [run] = analyze(["job"])
    assert [note.message for note in run.warnings if note.code == "damaged-file"] == [
        f"job/{name}: cannot be unpacked, and is left out."
    ]


def test_a_cut_line_gives_no_wrong_time():
    lines = maxtext()
    lines[5] = "completed step: 5, seconds: 2"
    lines[9] = "completed step: 9, seconds: 2.3: NCCL INFO comm 0x5 rank 3"
    run = run_of([*lines, "completed step: 20, seco"])
    assert run.summary.step_time.count == 16
    assert "job.log:10" in run.warnings[0].message


def test_an_artifact_names_each_model():
    write("artifact.zip", zipped(**{"logs_gemma_2b.log": CLEAN, "out/logs_gpt3_6b.log": CLEAN}))
    assert [run.name for run in analyze(["artifact.zip"])] == ["gemma_2b", "gpt3_6b"]


def test_a_tar_is_a_folder():
    with tarfile.open("night.tgz", "w:gz") as tar:
        tar.add(write("a.log", CLEAN.encode()), "./llama/train.log")
    assert [run.name for run in analyze(["night.tgz"])] == ["llama"]


@pytest.mark.parametrize(("ending", "codec"), [("tar.zst", zstd), ("txz", lzma), ("tgz", gzip)])
def test_a_packed_tar_is_read_by_name_whatever_its_order(ending, codec):
    logs = {f"m{n}.log": "\n".join(maxtext([n] * 9)).encode() for n in (3, 6, 1, 5, 2, 4)}
    runs = analyze([write(f"night.{ending}", codec.compress(tarred(**logs)))])
    assert [(run.name, run.summary.step_time.median) for run in runs] == [(f"m{n}", n) for n in range(1, 7)]


def test_a_log_that_packs_very_well_is_read_whole():
    assert run_of(zstd.compress(b"waiting\n" * 10**6 + CLEAN.encode())).summary.count == 20


def test_standard_input(cli):
    assert cli.json("analyze", "-", stdin=gzip.compress(CLEAN.encode()))["runs"][0]["steps"]["count"] == 20


def test_a_bucket_is_read_like_a_folder():
    for rank in range(2):
        fsspec.filesystem("memory").pipe(f"/bucket/llama/rank{rank}.log", CLEAN.encode())
    (run,) = analyze(["memory://bucket/llama"])
    assert (run.name, run.facts["ranks"]) == ("llama", 2)
    with pytest.raises(UserError, match="no such file"):
        analyze(["memory://bucket/gemma"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (bytes(range(256)) * 40, "binary"),
        (b"\0" * 4096, "binary"),
        (b"hello\nno error here\n", "no training steps"),
        (b"\x1f\x8b\x08 not really", "damaged"),
        (b"PK\x03\x04 not really", "cannot be unpacked"),
        (zipped(**{"notes.txt": "hello"}), "no training steps"),
        (None, "no such file"),
    ],
)
def test_bad_input_gets_one_line(cli, content, cause):
    if content is not None:
        write("bad.log", content)
    result = cli("analyze", write("good.log", CLEAN.encode()), "bad.log", status=2)
    assert not result.stdout
    assert result.stderr.count("\n") == 1
    assert "bad.log" in result.stderr
    assert cause in result.stderr


def test_an_empty_folder_is_no_success():
    Path("empty").mkdir()
    with pytest.raises(UserError, match="empty: no training steps"):
        analyze(["empty"])


@given(st.lists(st.integers(1, 400), min_size=1))
def test_the_watcher_sees_the_last_step_however_output_is_cut(sizes):
    data = "\n".join([*header(steps=25), CLEAN]).encode()
    watcher, seen = Watcher(), []
    for size in [*sizes, len(data)]:
        seen.append(watcher.feed(data[:size]))
        data = data[size:]
    last = [each for each in seen if each][-1]
    assert (last.step, last.seconds, last.remaining) == (19, 2.002, 5)
