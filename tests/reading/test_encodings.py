"""Text reads the same in every usual encoding, and one that is not Unicode is named in a warning."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.exchange import perf_csv
from stepwatch.model.durations import seconds_in
from stepwatch.readers.bytes.encoding import decode
from stepwatch.text import table
from tests.exchange.samples import MAD, maxtext_run
from tests.reading.logs import codes, header, maxtext, run_of, write

WORDS = ["modèle", "größe", "模型", "5µs", "×2", "½", "модель", "🙂", "a\xa0b", "“x”"]
ROWS = "series,value\n" + "".join(f"modèle,1.0{n}\n" for n in range(10))
LOG = "\n".join([*header(model_name="modèle"), *maxtext()])
STRAY = b"\n# caf\xe9\n"


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=30),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_read_as_it_was_saved(names, encoding):
    text = "date,name,value\n" + "".join(f"2026-03-01,{name},5.668\n" for name in names)
    assert decode("a.csv", text.encode(encoding)) == (text, [])


@given(st.text("\x1b\x07\b[]=>0123 ab", max_size=300))
def test_control_characters_do_not_change_the_encoding(noise):
    text = f"{noise}\nValueError: x\n"
    assert decode("a.log", text.encode()) == (text, [])


def test_a_log_from_windows_keeps_its_names():
    run = run_of(LOG.encode("cp1252"))
    assert (run.facts["model"], run.summary.count, codes(run)) == ("modèle", 20, ["not-unicode"])


def test_a_log_that_fits_no_encoding_is_read_with_a_warning():
    run = run_of("▏▍\n".encode() + STRAY + LOG.encode())
    assert (run.facts["model"], run.summary.count, codes(run)) == ("modèle", 20, ["not-unicode"])


@pytest.mark.parametrize("shift", range(3))
def test_a_character_at_the_end_of_what_is_sampled_is_no_fault(shift):
    assert not run_of((" " * shift + "it |██████████|\n" * 9000 + LOG).encode()).warnings


def test_one_stray_byte_in_a_table_or_a_suite_is_told(cli):
    dated = "date,name,value\n" + "".join(f"2026-03-0{n},modèle,1.0{n}\n" for n in range(1, 9))
    suite = "name: modèle\nbenchmarks:\n- name: a\n  command: x"
    for command, name, text in (
        ("detect", "a.csv", ROWS),
        ("import", "b.csv", dated),
        ("list", "suite.yaml", suite),
    ):
        assert "not-unicode" not in cli(command, write(name, text.encode())).stderr
        assert f"{name}: not valid Unicode" in cli(command, write(name, text.encode() + STRAY)).stderr
    log = write("a.log", maxtext())
    for words in (["check"], ["compare", log, log]):
        assert "suite.yaml: not valid Unicode" in cli(*words, status=None).output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_rows_are_added_in_the_encoding_of_the_file(encoding):
    path, run = Path(write("perf.csv", f"\ufeff{MAD}".encode(encoding))), maxtext_run()
    perf_csv.append(path, [run])
    text = path.read_bytes().decode(encoding)
    assert (text.count("\ufeff"), "tok_per_s_per_gpu" in text.removeprefix(f"\ufeff{MAD}")) == (1, True)


def test_columns_line_up_behind_wide_and_combining_characters():
    rows = [["模型", "1"], ["e\u0301", "22"], ["abcde", "3"]]
    assert table(rows, right=[1]).splitlines() == ["模型    1", "e\u0301      22", "abcde   3"]


@pytest.mark.parametrize(
    ("text", "seconds"), [("1m 19s", 79), ("0:00:34", 34), ("2 days, 1:00:00.5", 176400.5), ("250ms", 0.25)]
)
def test_durations_as_trainers_print_them(text, seconds):
    assert seconds_in(text) == seconds
