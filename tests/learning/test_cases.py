import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitia import Variable, tables
from aitia.errors import InputError
from aitia.learning.bins import bin_names, learn_cuts
from aitia.learning.cases import Amounts, Categories, from_sheet, read_cases


def read(cells, delimiter=",", **options):
    rows = "".join(f'"{cell}"{delimiter}{"ab"[i % 2]}\n' for i, cell in enumerate(cells))
    return from_sheet(tables.parse(f"x{delimiter}cause\n{rows}"), "cause", **options)


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1.5", "", "NA", "?", "-2e1"], ",", [1.5, math.nan, math.nan, math.nan, -20]),
        (["1,5", "1.234,5", "2.000"], ",", [1.5, 1234.5, 2000]),
        (["1,234.5", "2,000", "\u22123"], ",", [1234.5, 2000, -3]),
        (["1,234", "950"], ";", [1.234, 950]),
        (["1.234", "2.500,5"], ";", [1234, 2500.5]),
        (["0", "12", "900"], ",", [0, 12, 900]),
        (list("0" * 40 + "1" * 9 + "23"), ",", [0] * 40 + [1] * 9 + [2, 3]),
        (["-3.5 dBm", "2dBm", "7"], ",", [-3.5, 2, 7]),
        (["(3.5)", "2-", "1\u00a0200"], ",", [-3.5, -2, 1200]),
        (["-inf", "-40.5"], ",", [-math.inf, -40.5]),
    ],
)
def test_numbers_as_people_write_them(cells, delimiter, values):
    np.testing.assert_array_equal(read(cells, delimiter).columns[0].values, values)


def test_a_number_with_two_readings_is_refused():
    with pytest.raises(InputError, match=r"column 'x': '1,234' could be 1234 or 1\.234"):
        read(["1,234", "950"])
    with pytest.raises(InputError, match=r"'1\.234' could be 1\.234 or 1234"):
        read(["1.234", "950"], ";")


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["2", "1", "3", "1.0", "1"], ("2", "1", "3")),
        (["404", "503"] * 5, ("404", "503")),
        (["007", "120", "950"], ("007", "120", "950")),
        (["1.5 s", "20 ms"], ("1.5 s", "20 ms")),
        (["1_2", "1_30"], ("1_2", "1_30")),
        (["Up", "down", "UP", "Up", "NA", "?"], ("Up", "down")),
        (["EU", "NA", "APAC"], ("EU", "NA", "APAC")),
        (["UP", "NA", "DOWN"], ("UP", "DOWN")),
    ],
)
def test_codes_and_words_are_states_in_file_order(cells, states):
    assert read(cells).columns[0].states == states


def test_a_column_can_be_declared_categorical():
    assert isinstance(read(["0", "12", "900"], categorical=["X"]).columns[0], Categories)


def test_a_stray_word_among_numbers_is_an_empty_cell():
    cases = read([*(f"{n}.5" for n in range(20)), "timeout"])
    assert isinstance(cases.columns[0], Amounts)
    assert cases.columns[0].cells()[-2:] == ["19.5", ""]
    assert "'timeout'" in cases.notes[0]


def test_rows_without_a_cause_are_left_out():
    cases = from_sheet(tables.parse("x,cause\nu,a\nv,\nw,b\n"))
    assert cases.columns[0].cells() == ["u", "w"]
    assert "line 3" in cases.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,cause\n", "no row has a cause"),
        ("cause\na\nb\n", "no column of findings"),
        ("x,cause\n" + "".join(f"u,t{n}\n" for n in range(50)), "values that repeat"),
        ("x,x,cause\n1,2,a\n", "both called 'x'"),
    ],
)
def test_tables_that_hold_no_cases(text, message):
    with pytest.raises(InputError, match=message):
        from_sheet(tables.parse(text), "cause")


def test_cuts_fall_where_the_cause_changes():
    values = np.random.default_rng(0).uniform(0, 25, 2000).round(1)
    causes = ((values > 13) & (values <= 17)).astype(np.int64)
    assert learn_cuts(values, causes, 1) == (13.05, 17.05)


@given(st.lists(st.tuples(st.floats(), st.integers(0, 2)), min_size=1, max_size=60), st.integers(1, 6))
def test_every_bin_holds_a_value(pairs, even_bins):
    values, causes = map(np.array, zip(*pairs, strict=True))
    cuts = learn_cuts(values, causes, even_bins)
    variable = Variable("x", bin_names(cuts), cuts=cuts)
    used = {variable.find(value) for value in values} - {None}
    assert not used or used == set(range(len(variable)))


@pytest.mark.parametrize(
    "rows", ["on,1.5,cut\noff,2.5,rain\non,1.5,cut\non,7,rain\n", "1,1,0\n0,1,1\n1,1,0\n0,0,1\n"]
)
def test_a_table_without_a_header_keeps_its_first_row(tmp_path, rows):
    (tmp_path / "bare.csv").write_text(rows)
    (tmp_path / "named.csv").write_text("a,b,cause\n" + rows)
    bare, named = read_cases(tmp_path / "bare.csv"), read_cases(tmp_path / "named.csv")
    assert [c.cells() for c in (*bare.columns, bare.cause)] == [
        c.cells() for c in (*named.columns, named.cause)
    ]
    (tmp_path / "titled.csv").write_text(
        "Faults of May\n\n" + rows + rows.replace("1,1", "0,1").replace("1.5", "3")
    )
    with pytest.raises(InputError, match="first row looks like a case"):
        read_cases(tmp_path / "titled.csv")


@pytest.mark.parametrize("header", ["0,1,2", "1310,1550,cause", "loss,level,cut"])
def test_a_header_may_look_somewhat_like_a_case(tmp_path, header):
    (tmp_path / "t.csv").write_text(header + "\n0,1,cut\n1,1550,rain\n")
    assert len(read_cases(tmp_path / "t.csv")) == 2


def test_rows_that_equal_a_missing_header_are_cases(tmp_path):
    (tmp_path / "t.csv").write_text("on,cut\noff,rain\n" * 10)
    assert read_cases(tmp_path / "t.csv").cause.counts().tolist() == [10, 10]


def test_a_dash_among_numbers_is_an_empty_cell():
    (amounts,) = read(["0", "-", "12.5", "#DIV/0!", "900"]).columns
    np.testing.assert_equal(amounts.values, [0, math.nan, 12.5, math.nan, 900])
    assert read(["1", "-", "2", "1"]).columns[0].cells() == ["1", "", "2", "1"]
    assert read(["+", "-", "+"]).columns[0].states == ("+", "-")


def test_a_row_without_a_cause_does_not_decide_what_a_column_holds():
    (column,) = from_sheet(tables.parse("x,cause\n0.5,a\nsee below,\n12,b\n900,a\n"), "cause").columns
    assert column.values.tolist() == [0.5, 12, 900]
