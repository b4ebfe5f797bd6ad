import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from typer.testing import CliRunner

import aitia
from aitia.models import BayesianNetwork, Table, Variable
from aitia_services.cli.main import build
from tests import oracle


@pytest.fixture
def link(tmp_path):
    fibre, alarm = Variable("fibre", ("cut", "whole")), Variable("[red]los", ("on", "off"))
    tables = [Table([fibre], [0.1, 0.9]), Table([fibre, alarm], [[1, 0], [0.2, 0.8]])]
    aitia.save(BayesianNetwork([fibre, alarm], tables), tmp_path / "link.aitia")
    return tmp_path / "link.aitia"


def test_json_has_the_posteriors_and_the_evidence(cli, link):
    answer = json.loads(cli("infer", link, "-e", "[red]los=on", "--json").stdout)
    assert answer["posteriors"]["fibre"] == pytest.approx({"cut": 10 / 28, "whole": 18 / 28})
    assert 10 ** answer["log10_evidence"] == pytest.approx(0.28)
    assert answer["exact"]


def test_a_file_of_cases_gives_a_line_each(cli, link, tmp_path):
    (tmp_path / "cases.json").write_text('[{"[red]los": "off"}, {}]')
    lines = cli("infer", link, "--evidence", tmp_path / "cases.json", "-t", "fibre", "--json").stdout
    assert [json.loads(line)["posteriors"]["fibre"]["cut"] for line in lines.splitlines()] == pytest.approx(
        [0, 0.1]
    )


def test_the_table_shows_names_as_they_are(cli, link):
    assert "[red]los  on          0.2800" in cli("infer", link).stdout


@pytest.mark.parametrize(
    ("findings", "message"),
    [
        (["fiber=cut"], "the nearest is 'fibre'"),
        (["fibre=cutt"], "the nearest is 'cut'"),
        (["fibre=cut", "[red]los=off"], "cannot hold together: fibre=cut, [red]los=off"),
    ],
)
def test_bad_findings_exit_with_2(cli, link, findings, message):
    done = cli("infer", link, *(f"-e{finding}" for finding in findings), "--json", code=2)
    assert message in done.stderr
    assert not done.stdout


def test_a_wide_model_is_approximated_and_labelled_or_refused(cli, tmp_path):
    aitia.save(oracle.grid(np.random.default_rng(0), 16), tmp_path / "grid.aitia")
    done = cli("infer", tmp_path / "grid.aitia", "--memory", 1, "--json")
    assert not json.loads(done.stdout)["exact"]
    assert "approximate" in done.stderr
    assert "no bound on the error" in cli("infer", tmp_path / "grid.aitia", "--memory", 1).stdout
    assert "too wide" in cli("infer", tmp_path / "grid.aitia", "--memory", 1, "--exact", code=2).stderr


def test_help_does_not_import_numba():
    command = [sys.executable, "-X", "importtime", "-m", "aitia_services", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "infer" in done.stdout
    assert "typer" in done.stderr
    assert "numba" not in done.stderr


def test_a_target_may_differ_in_letter_case(cli, link):
    assert list(json.loads(cli("infer", link, "-t", "Fibre", "--json").stdout)["posteriors"]) == ["fibre"]


def test_more_answers_than_the_budget_holds_come_in_slices(cli, tmp_path):
    code = Variable("code", tuple(map(str, range(3000))))
    model = BayesianNetwork([code], [Table([code], [0] + [1 / 2999] * 2999)])
    with pytest.raises(aitia.TooLarge, match="answers to 50 cases"):
        model.compile(2**20).batch([{}] * 50)
    aitia.save(model, tmp_path / "wide.aitia")
    (tmp_path / "cases.csv").write_text("code\n" + "7\n" * 5 + "0\n")
    result = cli(
        "infer",
        tmp_path / "wide.aitia",
        "--evidence",
        tmp_path / "cases.csv",
        "--memory",
        1,
        "--json",
        code=2,
    )
    assert [json.loads(line)["posteriors"]["code"]["7"] for line in result.stdout.splitlines()] == [1] * 4
    assert "case 6" in result.stderr


def test_a_row_without_findings_keeps_its_place(cli, link, tmp_path):
    (tmp_path / "cases.csv").write_text("fibre,[red]los\ncut,\n,\n\nwhole,off\n")
    result = cli("infer", link, "--evidence", tmp_path / "cases.csv", "--json")
    answers = [json.loads(line)["posteriors"]["fibre"]["cut"] for line in result.stdout.splitlines()]
    assert answers == pytest.approx([1, 0.1, 0])
    assert "cases.csv, line 3: every cell is empty" in result.stderr


def test_hand_built_models_whose_causes_have_two_names(cli, link, tmp_path):
    (tmp_path / "other.aitia").write_text(link.read_text().replace("fibre", "duct"))
    agent = "{model: %s.aitia, observes: ['[red]los']}"
    (tmp_path / "agents.yaml").write_text(f"agents: {{a: {agent % 'link'}, b: {agent % 'other'}}}")
    (tmp_path / "cases.csv").write_text("[red]los\non\n")
    result = cli("diagnose", "--config", tmp_path / "agents.yaml", "--cases", tmp_path / "cases.csv")
    assert "different variables (duct, fibre)" in result.stderr


def test_the_version_is_shown(cli):
    assert cli("--version").stdout == f"aitia {version('aitia')}\n"


@pytest.mark.parametrize(
    "command",
    [
        ["infer", "m.aitia"],
        ["mpe", "m.aitia", "--tree"],
        ["import", "links.csv", "-o", "network.yaml"],
        ["check", "--alarms", "alarms.csv"],
    ],
    ids=lambda command: command[0],
)
def test_a_name_cannot_steer_the_terminal(command, tmp_path, monkeypatch):
    name = "r1\x1b]0;title\x07"
    variable = Variable(name, ["up", "down"])
    aitia.save(BayesianNetwork([variable], [Table([variable], [0.9, 0.1])]), tmp_path / "m.aitia")
    (tmp_path / "links.csv").write_text("device_a,port_a,device_b,port_b\n" + f"{name},1,r2,1\n" * 2)
    (tmp_path / "alarms.csv").write_text(f"time,device,alarm\n2027-01-01T10:00Z,r2,{name}")
    monkeypatch.chdir(tmp_path)
    shown = CliRunner().invoke(build(command[:1]), command, catch_exceptions=False).output
    assert "r1\\x1b" in shown and "\x1b" not in shown
