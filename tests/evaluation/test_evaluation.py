import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitia import tables
from aitia.errors import InputError
from aitia.evaluation.protocol import Setup, run_fold
from aitia.evaluation.scores import Score
from aitia.evaluation.splits import has_repeats, make_splits, read_splits
from aitia.learning.cases import from_sheet, read_cases

# The first column settles the cause; the others say nothing.
TABLE = "a,b,c,d,cause\n" + "".join(
    f"{'uv'[n % 2]},{n // 2 % 2},{n // 4 % 2},{n // 8 % 2},{['fibre', 'power'][n % 2]}\n" for n in range(160)
)


@pytest.mark.parametrize(
    "name", ["uci/zoo", "uci/solarflare", "uci/nursery", "uci/marketing", "microwave/microwave"]
)
def test_our_splits_are_the_published_ones(shared, name):
    cases = read_cases(shared / "cases" / f"{name}.csv")
    ours = make_splits(cases, name.split("/")[1])
    published = read_splits(shared / "cases" / f"{name}.splits.csv.gz", cases)
    for field in ("rank", "fold", "pattern_fold", "hide25", "hide50"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(published, field))


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 7.5, 900]), st.sampled_from("uvw"), st.sampled_from("ab")), min_size=1
    )
)
def test_folds_part_the_rows_and_patterns_stay_together(rows):
    rows = [(0, "u", "a"), (7.5, "u", "a"), *rows]
    cases = from_sheet(tables.parse("x,y,cause\n" + "".join("{},{},{}\n".format(*row) for row in rows)))
    splits = make_splits(cases, "t")
    assert not (splits.hide25 & ~splits.hide50).any()
    for fold in range(10):
        assert sorted(np.concatenate(splits.divide(fold, False))) == list(range(len(rows)))
        training, tested = (
            {(rows[i][0] > 0, rows[i][1]) for i in part} for part in splits.divide(fold, True)
        )
        assert training.isdisjoint(tested)


def test_scores_add_up():
    right, confidence = np.array([True, False, True, True]), np.array([0.55, 0.55, 1.0, 0.75])
    total = Score.of(right[:1], confidence[:1]) + Score.of(right[1:], confidence[1:])
    assert (total.error, total.calibration_error) == pytest.approx((0.25, (0.1 + 0.25) / 4))


@pytest.mark.parametrize("setup", [Setup("shared", 2), Setup("private", 3), Setup("shared", 2, "barmas")])
def test_hidden_findings_reach_no_agent(setup):
    cases = from_sheet(tables.parse(TABLE))
    scores = dict(run_fold(cases, make_splits(cases, "t"), setup, 0, ["0", "F25"]))
    assert (scores["0"].cases, scores["0"].wrong) == (16, 0)
    assert scores["F25"].error > 0.25


def test_no_agent_learns_from_the_test_rows():
    cases = from_sheet(tables.parse(TABLE))
    splits = make_splits(cases, "t")
    cases.cause.codes[splits.fold == 0] = 1 - cases.cause.codes[splits.fold == 0]
    assert dict(run_fold(cases, splits, Setup("private", 2), 0, ["0"]))["0"].error == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,0,00,01\n", "one row for each of the 2 cases"),
        ("0,0,0,00,01\n1,1,10,00,01\n", "line 3: fold must be a whole number from 0 to 9"),
        ("0,0,0,0,1\n1,1,1,00,01\n", "line 2: hide25 must have a 0 or 1 for each of the 2 findings"),
    ],
)
def test_splits_that_do_not_fit(tmp_path, rows, message):
    (tmp_path / "s.csv").write_text("row,rank,fold,hide25,hide50\n" + rows)
    with pytest.raises(InputError, match=message):
        read_splits(tmp_path / "s.csv", from_sheet(tables.parse("x,y,cause\nu,u,a\nv,v,b\n")))


def test_the_command_adds_pattern_folds_where_cases_repeat(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(TABLE)
    done = cli(
        "evaluate", path, "--agents", "2", "--track", "shared", "--conditions", "0", "--folds", "2", "--json"
    )
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert [(line["folding"], line["error"]) for line in lines] == [("random", 0), ("pattern", 0)]
    assert "from 1 to 4" in cli("evaluate", path, "--agents", "5", code=2).stderr


def test_a_few_copied_rows_call_for_pattern_folds():
    rows = [f"{n}.5,{n * 7 % 100}.25,{'ab'[n % 2]}\n" for n in range(100)]
    clean, copied = (from_sheet(tables.parse("x,y,cause\n" + "".join(r))) for r in (rows, rows + rows[:20]))
    assert has_repeats(copied) and not has_repeats(clean)


def test_a_row_number_cannot_give_away_the_cause(cli, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("n,x,cause\n" + "".join(f"{n},{'uv'[n % 2]},{'ab'[n // 100]}\n" for n in range(200)))
    options = [
        "--agents",
        "1",
        "--track",
        "private",
        "--folding",
        "random",
        "--conditions",
        "0",
        "--folds",
        "2",
    ]
    done = cli("evaluate", path, *options, "--json")
    assert "'n' is left out" in done.stderr
    assert json.loads(done.stdout)["error"] > 0.3
