"""Input past a limit of `docs/reference/limits.md` is refused by the real command, with little memory and CPU time."""

import bz2
import gzip
import json
import lzma
import multiprocessing
import os
import resource
import sqlite3
import struct
import tarfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest
from backports import zstd

from stepwatch import rundir
from stepwatch.cli import main
from tests.exchange.samples import maxtext_run
from tests.reading.logs import maxtext, tarred, write, zipped

MIB = 1 << 20
MEMORY, CPU_SECONDS = 768 * MIB, 10
LOG = "\n".join(maxtext()).encode()
DEEP = b"[" * 100_000
TRACE = b'{"traceEvents": ['
KERNEL = b'{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 0, "ts": 1, "dur": 1},'
TOO_LARGE = "unpacks to over 500 times its size. If it is sound, unpack it first."


def command_line(args, environment):
    os.environ.clear()
    os.environ.update(environment)
    output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    main(args)


def capped(*args):
    """A command's exit status and output. Its process is forked from a fresh one, to share the slow imports."""
    context = multiprocessing.get_context("forkserver")
    flows = [
        f"stepwatch.flows.{name}"
        for name in ("transfer.importing", "judge.profiles", "execute.run", "judge.detect")
    ]
    context.set_forkserver_preload(["pytest", *flows])
    process = context.Process(target=command_line, args=(list(map(str, args)), dict(os.environ)))
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):  # each thread reserves memory
        process.start()
    process.join()
    return process.exitcode, Path("output").read_text()


def refusal(*args):
    """The message with which a command refuses its last argument."""
    status, output = capped(*args)
    assert status == 2, output[-1000:]
    assert str(args[-1]) in output
    assert "Traceback" not in output
    assert len(output) < 400
    return output


def bomb(codec, piece=b"\0", head=b"", mebibytes=640):
    """Streams may be joined, so one is packed and then repeated."""
    return codec.compress(head) + codec.compress(piece * (8 * MIB // len(piece))) * (mebibytes // 8)


def tar_header(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("train.log")
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


def zip_of(packed, method, size):
    """A zip of a stream that is packed already, and is said to have some size."""
    data = bytearray(zipped(zipfile.ZIP_STORED, **{"train.log": packed}))
    for at in (8, data.rindex(b"PK\x01\x02") + 10):
        struct.pack_into("<H", data, at, method)
        struct.pack_into("<I", data, at + 14, size)
    return bytes(data)


def zip_of_many(count):
    data = zipped(**{"train.log": LOG})
    start, end = data.rindex(b"PK\x01\x02"), bytearray(data[-22:])
    struct.pack_into("<I", end, 12, len(data[start:-22]) * count)
    return data[:start] + data[start:-22] * count + end


def bz2_of_zeros():
    """One stream of 1.9 GiB. A block of just this size fills whole bytes, and so can be repeated."""
    whole = bz2.compress(bytes(19 * MIB))
    return whole[:4] + whole[4:-10] * 100


def greedy_xz():
    """Its block's header asks for a dictionary of 4 GiB."""
    data = bytearray(lzma.compress(tarred(**{"train.log": LOG})))
    data[16] = 40
    struct.pack_into("<I", data, 20, zlib.crc32(data[12:20]))
    return bytes(data)


def nested(depth):
    return zipped(**{"a.zip": nested(depth - 1)} if depth > 1 else {"train.log": LOG})


def listed(length):
    return str(list(range(length)))


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12))
ONE = "benchmarks:\n- name: a\n  command: x\n"
MANY = "benchmarks:\n" + "".join(f"- {{name: b{n}, command: x}}\n" for n in range(300))
SQUARE = f"a: {listed(100)}, b: {listed(100)}"
SUITES = {
    "large": ("#" * 1_000_000, "larger than 1,000,000 bytes. Is this"),
    "aliases": (ALIASES, "Look for an alias"),
    "aliases of a long text": (
        f"long: &long {'x' * 100_000}\n" + ALIASES.replace("x,", "*long,"),
        "Look for an alias",
    ),
    "aliases of a long key": (ALIASES.replace("x,", f"{{? {'x' * 100_000} : 1}},"), "Look for an alias"),
    "deep": ("benchmarks:\n" + "- " * 100_000, "nested more than 30 deep. Is this"),
    "matrix": (f"{ONE}  matrix: {{{SQUARE}, c: {listed(900)}}}", "10,000 combinations. Split"),
    "matrix in each benchmark": (f"defaults: {{matrix: {{{SQUARE}}}}}\n{MANY}", "cases. Choose"),
    "matrix with includes": (
        f"{ONE}  matrix: {{{SQUARE}, include: [&i {{a: x}}{', *i' * 10_000}]}}",
        "`include` and `exclude`",
    ),
}


@pytest.mark.parametrize("name", SUITES)
def test_suites(name):
    text, message = SUITES[name]
    assert message in refusal("list", write("suite.yaml", ["name: s", text]))


PACKED = {
    "log.gz": ("analyze", lambda: bomb(gzip, b"\0", LOG)),
    "steps.zst": ("analyze", lambda: bomb(zstd, b'stepwatch: {"step": 1, "seconds": 1}\n')),
    "trace.json.zst": ("profile show", lambda: bomb(zstd, KERNEL, TRACE)),
    "logs.zip": ("analyze", lambda: zip_of(b"\x03\x00", zipfile.ZIP_DEFLATED, 4000 * MIB)),
    "runs.tgz": ("import", lambda: bomb(gzip, head=tar_header(4000 * MIB))),
    "packed-twice.zip": ("analyze", lambda: zipped(**{"a.log.zst": bomb(zstd, b"waiting\n")})),
    "each-within-the-limit.tgz": (
        "analyze",
        lambda: gzip.compress(
            tarred(
                **dict.fromkeys(map("{}.log".format, range(300)), bomb(gzip, b"x" * 99 + b"\n", mebibytes=96))
            )
        ),
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_decompression_bombs(name):
    command, make = PACKED[name]
    assert TOO_LARGE in refusal(*command.split(), write(name, make()))


OTHERS = {
    "nested.zip": ("analyze", lambda: nested(4), "nested over 3 deep. Unpack it first."),
    "many.zip": ("analyze", lambda: zip_of_many(100_001), "over 100,000 files. Unpack it"),
    "long-name.tgz": (
        "analyze",
        lambda: bomb(gzip, b"x", tar_header(4000 * MIB, tarfile.GNUTYPE_LONGNAME)),
        "Download it again",
    ),
    "wrong-size.zip": (
        "analyze",
        lambda: zip_of(bz2_of_zeros(), zipfile.ZIP_BZIP2, 9),
        "Copy or download it again",
    ),
    "greedy.txz": ("analyze", greedy_xz, "too much memory"),
    "table.csv.gz": ("import", lambda: bomb(gzip, head=b"name,value\n"), "Name a text file, unpacked."),
    "summary.json": ("import", lambda: b'{"a": {"steps": ' + DEEP, "nested more than 50 deep"),
    "wide.json": (
        "import",
        lambda: json.dumps([{"uuid": 1, f"k{n}": 1} for n in range(20_000)]).encode(),
        "over 2,000",
    ),
    "trainer_state.json": ("analyze", lambda: b'{"log_history": ' + DEEP, "Name the training's log."),
    "deep.trace.json": ("profile show", lambda: TRACE + b'{"args": ' + DEEP, "nested too deep"),
    "long.trace.json.zst": (
        "profile show",
        lambda: bomb(zstd, b"x", TRACE + b'{"name": "', mebibytes=128),
        "over 64 MiB",
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_limits(name):
    command, make, message = OTHERS[name]
    assert message in refusal(*command.split(), write(name, make()))


def test_a_large_table():
    os.truncate(write("large.csv", ["series,value"]), 8192 * MIB)
    assert "larger than 256 MiB. Split it" in refusal("detect", "large.csv")


def test_a_database_whose_view_never_ends():
    with closing(sqlite3.connect("results.db")) as database:
        database.execute(
            "CREATE VIEW kernels AS WITH RECURSIVE k(name, start, end) AS "
            "(SELECT 'k', 1, 2 UNION ALL SELECT * FROM k) SELECT * FROM k"
        )
    assert "never ends. Name a" in refusal("profile", "show", "results.db")


def test_a_deep_step_line_is_skipped_and_named():
    status, output = capped(
        "analyze", write("a.log", b'stepwatch: {"step": 1}\nstepwatch: {"step": 2, "a": ' + DEEP)
    )
    assert status == 0
    assert "a.log:2: this step line is cut or garbled" in output


@pytest.mark.parametrize(
    ("command", "file", "content"),
    [
        ("analyze", rundir.RUN_FILE, DEEP),
        ("import", rundir.STEPS_FILE, gzip.compress(DEEP)),
        ("analyze", rundir.STEPS_FILE, bomb(gzip, b" ")),
    ],
    ids=["deep run", "deep steps", "bomb"],
)
def test_run_directories(command, file, content):
    folder = rundir.write(maxtext_run()).rename("carried")
    (folder / file).write_bytes(content)
    assert "Copy it again" in refusal(command, folder)


def run_files():
    folder = rundir.write(maxtext_run()).rename("carried")
    return {f"runs/a/{file.name}": file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "pack", "way"), [("a.zip", zipped, "runs/../../.."), ("a.tar", tarred, None)]
)
def test_no_name_leads_out_of_an_archive(tmp_path, name, pack, way):
    write(name, pack(**run_files(), **{f"{way or tmp_path}/escaped": b"x"}))
    assert "leads out of the archive. Pack the runs' folder alone." in refusal("import", name)
    assert not list(tmp_path.rglob("escaped"))


def test_no_link_leads_out_of_an_archive(tmp_path):
    private = tmp_path / write("outside/train.log", LOG)
    assert "pack the files that they point to" in refusal("analyze", write("a.tar", tarred(log=private)))
    links = {"runs/a/logs": private.parent, "runs/a/logs/escaped": b"x", "runs/a/stolen": private}
    assert capped("import", write("b.tar", tarred(**run_files(), **links)))[0] == 0
    assert list(private.parent.iterdir()) == [private]
    assert not [path for path in rundir.home().rglob("*") if path.is_symlink() or path.name == "stolen"]
