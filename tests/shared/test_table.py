import math

import pytest

from topowatch.errors import InputError
from topowatch.table import read_table


def read(text):
    return read_table(text, "t.csv", {"name": ("name",), "rate": ("gbps", "value")}, {"note": ("note",)})


def column(*cells, separator=";"):
    return read(f"name{separator}gbps\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells))


@pytest.mark.parametrize(
    "text",
    [
        "name,gbps\na,1.5\nb,2\n",
        "Export of March\n\n NAME ; Value ;\na;1,5;\n;;\n\nb;2;\n",
        "sep=;\ngbps;other;name\n1.5;x;a\ngbps;other;name\n2;y;b",
        "name\tgbps\na\t1,5\nb\t2\n",
        "name|gbps|\na|1.5|\nb|2|\n",
        "```\n| name | gbps |\n|---|---|\n| a | 1.5 |\n| b | 2 |\n```\n",
        "$ cat rates\nname   gbps\n  a     1.5\n# a remark\nb     2\n",
        '"name", "gbps"\n"a", "1.5"\n"b", "2"\n',
    ],
)
def test_tables_as_people_save_them_read_alike(text):
    table = read(text)
    assert (table.columns["name"], table.numbers("rate")) == (["a", "b"], [1.5, 2])
    assert "note" not in table.columns


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234", "987,5"], [1234, 987.5]),
        (["1,234", "987.5"], [1234, 987.5]),
        (["1,234"], [1.234]),
        (["1 234,5", "1'234"], [1234.5, 1234]),
        (["1\xa0234.5"], [1234.5]),
    ],
)
def test_whole_column_decides_what_a_comma_means(cells, numbers):
    assert column(*cells).numbers("rate") == numbers


def test_empty_cells_are_not_numbers():
    assert [math.isnan(n) for n in column("", "N/A", "1").numbers("rate")] == [True, True, False]


@pytest.mark.parametrize(
    "cell", ["86400", "1970-01-02", "1970-01-02T00:00:00Z", "1970/1/2 0:00", "1970-01-01 18:30:00.000-05:30"]
)
def test_times_are_unix_seconds(cell):
    assert column(cell).times("rate") == [86400]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: read("name,speed\na,1\n"), "t.csv: no header line with the column gbps or value"),
        (lambda: read("name,gbps,gbps\n"), "line 1: two columns are called gbps"),
        (lambda: read("title\nname,gbps\na,1,5\n"), "line 3: 3 cells under a header of 2; write decimals with a point"),
        (lambda: read("name,gbps\na,1\nb\n"), "line 3: 1 cell under a header of 2"),
        (lambda: column("1", "fast").numbers("rate"), "line 3: gbps 'fast' is not a number"),
        (lambda: column("1,5", "2.5").numbers("rate"), "line 3: gbps '2.5' is not a number with ','"),
        (lambda: column("1,234", separator=",").numbers("rate"), "line 2: the comma in '1,234' is ambiguous"),
        (lambda: column("01/02/2026").times("rate"), "line 2: gbps '01/02/2026' is not Unix seconds or an ISO date"),
        (lambda: column("2026-02-30").times("rate"), "line 2: gbps '2026-02-30' is not"),
    ],
)
def test_bad_table_names_the_line_and_the_cause(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
