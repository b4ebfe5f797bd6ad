import json

import pytest

import aitia

CASES = "Loss,Volts,Fan,Root Cause\n" + "".join(
    f"{'yes' if n % 7 else 'no'},{47 + n % 5 / 2},ok,fibre\n"
    f"no,{30 + n % 9 / 2},{'ok' if n % 3 else ''},power\n"
    for n in range(30)
)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text(CASES)
    return path


def test_a_spreadsheet_export_gives_the_same_model(cli, table, tmp_path):
    export = tmp_path / "export.csv"
    export.write_text(
        "Faults of May\r\n\r\n" + CASES.replace(",", " ;").replace(".", ","), encoding="utf-8-sig"
    )
    for path in table, export:
        done = cli("learn", path, "--cause", "root_cause", "--out", path.with_suffix(".aitia"), "--json")
        assert json.loads(done.stdout)["causes"] == ["fibre", "power"]
    assert table.with_suffix(".aitia").read_bytes() == export.with_suffix(".aitia").read_bytes()
    engine = aitia.load(table.with_suffix(".aitia")).compile()
    assert engine.posteriors({"Volts": 31.7})["Root Cause"]["power"] > 0.9


def test_a_private_agent_learns_its_own_columns(cli, table, tmp_path):
    command = "learn", table, "--cause", "Root Cause", "--out", tmp_path / "m.aitia"
    assert "--config" not in cli(*command).stderr
    assert (
        f"aitia learn {table} --cause 'Root Cause' --config" in cli(*command, "--columns", "loss,fan").stderr
    )
    assert [v.name for v in aitia.load(tmp_path / "m.aitia").variables if not v.role] == ["Loss", "Fan"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cause", "root"], "cases.csv: unknown column 'root'; the nearest is 'Root Cause'"),
        (["--cause", "Root Cause", "--columns", "Fan"], "no column can tell the causes apart"),
        (["--cause", "Root Cause", "--require", "Loss"], "PARENT:CHILD"),
    ],
)
def test_bad_input_writes_no_model(cli, table, tmp_path, options, message):
    assert message in cli("learn", table, "--out", tmp_path / "m.aitia", *options, code=2).stderr
    assert not (tmp_path / "m.aitia").exists()


def test_the_cases_are_never_overwritten(cli, table):
    cli("learn", table, "--cause", "Root Cause", "--out", table, code=2)
    assert table.read_text() == CASES


def test_a_counter_that_never_moved_takes_any_number_later(cli, tmp_path):
    (tmp_path / "cases.csv").write_text("los,errors,cause\n" + "on,0,cut\noff,0,rain\n" * 20)
    cli("learn", tmp_path / "cases.csv", "--cause", "cause", "--out", tmp_path / "model.aitia")
    engine = aitia.load(tmp_path / "model.aitia").compile()
    assert (
        engine.posteriors({"los": "on", "errors": 37})["cause"] == engine.posteriors({"los": "on"})["cause"]
    )
