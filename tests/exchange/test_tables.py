from datetime import datetime, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.errors import UserError
from stepwatch.readers.documents.spelling import parse_number, parse_time
from stepwatch.readers.documents.tables import parse_table, read_table

COLUMNS = {"series": ["name"], "value": []}


def read(content, **options):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table("t.csv", COLUMNS, **options)
    return [(table.text(row, "series"), table.number(row, "value")) for row in table.rows]


@pytest.mark.parametrize(
    "content",
    [
        "series,value\né,1234.5\nb,2",
        "\ufeff Series , VALUE \r\né, 1234.5\r\n\r\n,\r\nb,2\r\n",
        "sep=;\nNightly results;\n\nvalue;Name\n1.234,5;é\n2;b\n",
        "series\tvalue\ré\t1\u00a0234,5\rb\t2\r".encode("utf-16"),
        "series,value\né,1234.5\nb,2\n".encode("utf-16-le"),
        'series,value,\né,"1,234.50",\n# a remark\nseries,value,\nb,2e0,\n'.encode("cp1252"),
        "| series | value |\n|---|---:|\n| é | 1'234.5 |\n| b | +2 |\n",
    ],
)
def test_every_spelling_reads_alike(content):
    assert read(content) == [("é", 1234.5), ("b", 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\x03", "binary"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
        ("a,b\n1,2", "no header row with the columns series, value"),
        ("series,value,Value\na,1,2", "t.csv:1: two columns"),
        ("title\nseries,value\n\na,fast", "t.csv:4: value 'fast' is not a number"),
        ("series,value\na,1,5", "t.csv:2: 3 cells under 2 headings"),
        ('series,value\na,"1,234"', "t.csv:2: .*--decimal"),
        ('series,value\n"a,1\nb,2\n', "t.csv:2: a quote is never closed"),
        ("series\tvalue\na\t0,5\na\t0.5\na\t1.234", "t.csv:4: .*--decimal"),
        ("series,value\na,1e999", "too large"),
    ],
)
def test_errors_name_place_and_cause(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_column_settles_its_doubtful_numbers():
    assert read("series\tvalue\na\t1,234\nb\t0,5")[0] == ("a", 1.234)
    assert read("series\tvalue\na\t1,234\nb\t0.5")[0] == ("a", 1234)
    assert read("series\tvalue\na\t1,234", decimal=".") == [("a", 1234)]


def test_an_assumed_decimal_mark_is_told():
    table = parse_table("t", "series;value\na;5,668", COLUMNS)
    assert table.number(table.rows[0], "value") == 5.668
    assert [note.code for note in table.notes] == ["decimal-mark"]


def test_a_column_settles_its_doubtful_dates():
    table = parse_table("t", "date\n01/02/2026\n02/13/2026", {"date": []})
    assert table.time(table.rows[0], "date") == datetime(2026, 1, 2, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-04T18:00:00Z",
        "2026/3/4 6:00 PM",
        "04.03.26 18:00",
        "4 Mar 2026 19:00 +0100",
        "March 4, 2026 19:00 UTC+1",
        "2026-03-04 18:00:00.000000 UTC",
        "1772647200",
        "1772647200000",
        "46085.75",
    ],
)
def test_times(text):
    assert parse_time(text) == datetime(2026, 3, 4, 18, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "text", ["03/04/2026", "March 4", "2026-13-01", "7", "2026-03-04 18:00 IST", "soon", "9" * 30 + "h"]
)
def test_doubtful_times_are_refused(text):
    with pytest.raises(ValueError, match=r"not a date|day or the month"):
        parse_time(text)


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_read_back(value, marks):
    text = f"{value:,.3f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == float(f"{value:.3f}")


@given(st.text(',;\t"\n -.1eseriesvalue', max_size=60))
def test_any_text_is_read_or_refused(text):
    try:
        rows = read("series,value\n" + text)
    except UserError as error:
        assert str(error).startswith("t.csv:")
    else:
        assert len(rows) <= text.count("\n") + 1
