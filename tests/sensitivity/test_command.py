"""`aitia explain`, on a small model of a link with two possible faults."""

import json

import pytest
from typer.testing import CliRunner

import aitia
from aitia.errors import InputError
from aitia.models import BayesianNetwork, NoisyOr, Table, Variable
from aitia_services.cli.main import build
from tests.oracle import switch

MARKUP = "<b>led</b>"
COSTS = """
tests:
  ups: {cost: 2, error: 2%}
  LOS: 1
utilities:
  send crew: {ok: -100, bent: 20, cut: 200}
  wait: {ok: 0, bent: -10, cut: -300}
repairs: {fibre=cut: 50, power=on: 5}
values: {ok: 0, bent: 1, cut: 10}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    fibre = Variable("fibre", ("ok", "bent", "cut"))
    power, down, los, ups, led = map(switch, ("power", "down", "los", "ups", MARKUP))
    factors = [
        Table([fibre], [0.95, 0.03, 0.02]),
        Table([power], [0.97, 0.03]),
        NoisyOr((down, "on"), [(fibre, "cut"), (power, "on")], [1, 0.9], 0.01),
        Table([fibre, los], [0.99, 0.01, 0.6, 0.4, 0.05, 0.95]),
        NoisyOr((ups, "on"), [(power, "on")], [0.95]),
        Table([down, led], [0.9, 0.1, 0.2, 0.8]),
    ]
    path = tmp_path_factory.mktemp("explain") / "link.aitia"
    aitia.save(BayesianNetwork([fibre, power, down, los, ups, led], factors), path)
    return path


@pytest.fixture
def run(path):
    def invoke(*options, hypothesis="fibre=cut"):
        arguments = ["explain", str(path), "--hypothesis", hypothesis, *map(str, options)]
        return CliRunner().invoke(build(("explain",)), arguments, catch_exceptions=False).stdout

    return invoke


def test_the_public_fields(cli, path):
    done = cli("explain", path, "-e", "down=on", "-e", "ups=off", "--hypothesis", "fibre=cut", "--json")
    report, engine = json.loads(done.stdout), aitia.load(path).compile()

    def posterior(**evidence):
        return pytest.approx(engine.posteriors(evidence)["fibre"]["cut"])

    assert report["posterior"] == posterior(down="on", ups="off")
    without = {f["variable"]: f["posterior_without"] for f in report["findings"]}
    assert without == {"down": posterior(ups="off"), "ups": posterior(down="on")}
    bits = {test["variable"]: test["information_bits"] for test in report["next_tests"]}
    assert bits.keys() == {"power", "los", MARKUP}
    assert bits["los"] > bits["power"] > bits[MARKUP] == 0


def test_every_option_reaches_the_terminal_and_the_page(run, tmp_path):
    (tmp_path / "costs.yaml").write_text(COSTS)
    options = [
        *("-e", "down=on", "-e", f"{MARKUP}=0.2,0.8", "--costs", tmp_path / "costs.yaml", "--cost", "los=3"),
        *("--sets", "--what-if", "--pairs", "--together", "--subset", "down", "--samples", 100),
        *("--parameter", "leak(down=on)", "--parameter", "los=on|fibre=ok", "--goal", "ratio>=5"),
        *("--rival", "power=on", "--vary", "20%", "--html", tmp_path / "report.html"),
    ]
    text, page = run(*options), (tmp_path / "report.html").read_text()
    for title in (
        "What if",
        "Sufficient sets",
        "Pairs of tests",
        "Repair order",
        "Tuning",
        "Joint",
        "Surprise",
    ):
        assert title in text
        assert title in page
    assert MARKUP in text
    assert MARKUP not in page
    assert page.count("<svg") == 4
    report = json.loads(run(*options, "--json"), parse_constant=pytest.fail)
    assert {test["variable"]: test["cost"] for test in report["next_tests"]} == {"ups": 2, "los": 3}
    assert report["decision"]["action"] == "send crew"
    assert [repair["fault"]["variable"] for repair in report["repairs"]] == ["power", "fibre"]


def test_sets_of_states_and_of_faults(run):
    assert json.loads(run("--json", hypothesis="Fibre = bent|CUT"))["posterior"] == pytest.approx(0.05)
    assert json.loads(run("--json", "--hypothesis", "power=on"))["posterior"] == pytest.approx(
        1 - 0.98 * 0.97
    )


def test_goals_that_need_no_change_or_that_none_reaches(run):
    assert "is met already" in run("--goal", "<=50%")
    assert "No single parameter can reach" in run("-e", "down=off", "-e", "los=on", "--goal", "difference>=1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-e", "ups=on", "-e", "los=on", "-e", "power=off"], "cannot hold together: ups=on, power=off"),
        (["-e", "fibre=cut"], "true by observation"),
        (["-e", "fibre=1,1,0"], "false by observation"),
        (["--parameter", "fibre=ok", "--parameter", "fibre=cut"], "same row"),
        (["--parameter", "los=on"], r"write P\(los=STATE \| fibre=STATE\)"),
        (["--parameter", "down=on"], r"the nearest is 'leak\(down=on\)'"),
        (["--hypothesis", "fibre=ok,bent"], "but not all"),
        (["--hypothesis", "fiber=ok"], "the nearest is 'fibre'"),
        (["--rival", "Fibre=CUT"], "cannot be a --rival"),
        (["--goal", ">=90"], "lies from 0 to 1"),
        (["--goal", "high"], "a goal is written"),
        (["--vary", "3"], "a spread is written"),
        (["--cost", "los=-1"], "0 or more"),
        (["--error", "los=nan"], "from 0 to below 1"),
        (["--subset", "los"], "no finding on 'los'"),
    ],
)
def test_bad_input(run, options, message):
    with pytest.raises(InputError, match=message):
        run(*options)


@pytest.mark.parametrize("option", [["--pairs"], ["--cost", "los=1"], ["--vary", "3x"], ["-e", "los=on"]])
def test_an_option_of_models_is_not_ignored_for_an_incident(option, monkeypatch):
    monkeypatch.setattr("aitia_services.cli.explain._explain_served", lambda *_: None)
    with pytest.raises(InputError, match="--hypothesis"):
        CliRunner().invoke(build(("explain",)), ["explain", "west-3", *option], catch_exceptions=False)


def test_the_environment_names_the_server_of_an_incident_and_spares_a_model(run, monkeypatch):
    asked = []
    monkeypatch.setenv("AITIA_SERVER", "127.0.0.1:1")
    monkeypatch.setattr("aitia_services.cli.explain._explain_served", lambda to, *_: asked.append(to.server))
    CliRunner().invoke(build(("explain",)), ["explain", "west-3"], catch_exceptions=False)
    assert asked == ["127.0.0.1:1"]
    assert "The probability of" in run()


def test_findings_that_fit_together_get_no_rare_cause(run):
    text = run("-e", "los=0.55,0.45", "-e", "down=on", "--samples", 10)
    assert "fit together (conflict +" in text and "Rare causes" not in text


def test_a_bad_costs_file_is_named_and_no_input_is_overwritten(run, path, tmp_path):
    (tmp_path / "costs.yaml").write_text(COSTS.replace("bent: 20, ", ""))
    with pytest.raises(InputError, match=r"costs\.yaml: utilities\.send crew: no number for fibre=bent"):
        run("--costs", tmp_path / "costs.yaml")
    (tmp_path / "costs.yaml").write_text("")
    with pytest.raises(InputError, match="holds no tests"):
        run("--costs", tmp_path / "costs.yaml")
    with pytest.raises(InputError, match="would overwrite"):
        run("--html", path)


def test_a_name_cannot_steer_the_terminal(tmp_path):
    cause, sign = switch("cause"), switch("sign\x1b]0;title\x07")
    factors = [Table([cause], [0.9, 0.1]), Table([cause, sign], [0.9, 0.1, 0.2, 0.8])]
    aitia.save(BayesianNetwork([cause, sign], factors), tmp_path / "m.aitia")
    arguments = ["explain", str(tmp_path / "m.aitia"), "--hypothesis", "cause=on"]
    shown = CliRunner().invoke(build(("explain",)), arguments, catch_exceptions=False).stdout
    assert "sign\\x1b" in shown and "\x1b" not in shown
