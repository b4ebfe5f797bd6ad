"""`aitia diagnose --cases` and `aitia serve`, as a user runs them."""

import json
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from pytest import approx

import aitia
from aitia.errors import InputError
from aitia_services.agent.loading import load_agents
from aitia_services.cli.cases.table import CaseTable
from aitia_services.runtime.config import read_config
from tests.argumentation.networks import EVEN, enumerated, naive_bayes
from tests.feedback.school import draw
from tests.services.site import AGENTS, TRUTH, Server, fetch, write_site

CASES = "id,los,volt,battery,fan\n1,yes,yes,yes,no\n2,no,,,yes\n3,,,,\n4,blinking,no,swollen,YES\n"
MEANT = [
    {"los": "yes", "volt": "yes", "battery": "yes", "fan": "no"},
    {"los": "no", "fan": "yes"},
    {},
    {"volt": "no", "fan": "yes"},
]


@pytest.fixture
def cases(tmp_path):
    (tmp_path / "cases.csv").write_text(CASES)
    return tmp_path / "cases.csv"


def records(done):
    served = dict.fromkeys(["case", "model_versions", "combination_version"])
    return [json.loads(line) | served for line in done.stdout.splitlines()]


def test_each_row_gets_its_exact_posterior(cli, config, cases):
    done = cli("diagnose", "--config", config, "--cases", cases, "--json", "--transcript")
    for record, evidence in zip(records(done), MEANT, strict=True):
        expected = sorted(enumerated(TRUTH, evidence).items(), key=lambda item: -item[1])
        assert [(c["cause"], c["probability"]) for c in record["causes"]] == [
            (f, approx(p)) for f, p in expected
        ]
    assert "line 5: agent power has never seen battery='swollen'" in done.stderr
    assert "blinking" in done.stdout and not any(word in done.stdout for word in ("swollen", "volt", "fan"))


def test_tables_for_people(cli, config, cases):
    text = cli("diagnose", "--config", config, "--cases", cases, "--transcript").stdout
    assert text.splitlines()[1].split()[:2] == ["2", "power"]
    assert "dissent" in text and "discovery" in text and "contrariness" in text


def test_private_agents_with_learnt_models_are_led_to_a_combination(cli, config, cases, tmp_path):
    def hint():
        return cli("diagnose", "--config", config, "--cases", cases).stderr.partition("aitia learn ")[2]

    assert not hint()  # its model was built by hand
    past = tmp_path / "past.csv"
    rows = [",".join([cause, *readings.values()]) for cause, readings in draw(80).values()]
    past.write_text("\n".join(["fault,los,volt,battery,fan", *rows]))
    cli("learn", past, "--cause", "fault", "--out", tmp_path / "site.aitia")
    _, *options, _ = shlex.split(hint().splitlines()[0])
    cli("learn", past, *options, tmp_path / "both.json")
    config.write_text(AGENTS + "dialogue: {combination: both.json}")
    assert not hint()


def test_four_processes_agree_with_one_and_outlast_a_dead_or_frozen_agent(cli, config, cases, tmp_path):
    local = cli("diagnose", "--config", config, "--cases", cases, "--json")
    common = ["--config", config, "--data-dir", tmp_path / "data"]
    with ExitStack() as stack:
        manager = stack.enter_context(Server("coalition", *common)).listening()
        joining = ["--coalition", manager.address, *common]
        agents = {
            name: stack.enter_context(Server("agent", "--agent", name, *joining))
            for name in ("radio", "power", "rack")
        }
        for server in agents.values():
            server.listening().ready()
        ask = ["diagnose", "--server", manager.address, "--cases", cases, "--json"]
        remote = cli(*ask)
        assert (records(remote), remote.stderr) == (records(local), local.stderr)
        assert json.loads(remote.stdout.splitlines()[0])["model_versions"] == dict.fromkeys(agents, 1)

        assert json.loads(fetch(manager.url)[1])["services"] == ["coalition"]
        assert 'aitia_diagnoses_total{outcome="complete"} 4.0' in fetch(f"{manager.url}/metrics")[1]
        assert 'aitia_unknown_states_total{agent="power"} 1.0' in fetch(f"{agents['power'].url}/metrics")[1]

        agents["rack"].process.kill()
        agents["power"].process.send_signal(signal.SIGSTOP)
        first = records(cli(*ask, "--deadline", 2))[0]
        assert first["partial"] and sorted(first["missing"]) == ["power", "rack"]
        assert first["causes"][0]["probability"] == approx(enumerated(TRUTH, {"los": "yes"})["link"])

        agents["power"].process.kill()
        manager.process.terminate()
        assert manager.process.wait() == 0
        while (status := fetch(f"{agents['radio'].url}/readyz"))[0] == 200:
            time.sleep(0.1)
        assert status[0] == 503 and "cannot register" in status[1]


def test_impossible_evidence_names_the_clash_here_and_through_a_server(cli, tmp_path):
    aitia.save(naive_bayes(EVEN, fuse=(1, 0), lamp=(0, 1), hum=(0.5, 0.5)), tmp_path / "strict.bif")
    config = write_site(tmp_path, "agents: {site: {model: strict.bif, cause: fault}}")
    (tmp_path / "cases.csv").write_text("fuse,lamp,hum\nyes,yes,yes\nyes,no,no\n")
    with Server("--config", config, "--data-dir", tmp_path / "data") as server:
        for source in (["--config", config], ["--server", server.listening().ready().address]):
            done = cli("diagnose", *source, "--cases", tmp_path / "cases.csv", "--json", code=2)
            assert "line 2: agent site: impossible evidence" in done.stderr
            assert done.stderr.endswith("fuse=yes, lamp=yes\n") and "fuse" not in done.stdout
            assert [record["causes"][0]["cause"] for record in records(done)] == ["unexplained", "link"]


def test_serve_and_diagnose_say_what_stops_them(cli, config, cases, tmp_path):
    serve = ["serve", "coalition", "--data-dir", tmp_path / "data", "--http-port", 0]
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))  # and not listening, so it refuses connections
        port = taken.getsockname()[1]
        assert "choose another --grpc-port" in cli(*serve, "--grpc-port", port, code=1).stderr
        assert (
            "no coalition manager"
            in cli("diagnose", "--server", f"127.0.0.1:{port}", "--cases", cases, code=1).stderr
        )
    assert "no authentication" in cli(*serve, "--grpc-port", 0, "--host", "everywhere", code=2).stderr
    assert "either --config" in cli("diagnose", "--cases", cases, code=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("observes: [los]", "observe: [los]", "nearest is 'observes'"),
        ("[volt, battery]", "[volt, batery]", "in agents.power.observes; the nearest is 'battery'"),
        ("[los]", "[loss]", "in agents.radio.observes; the nearest is 'los'"),
        ("share: evidence", "share: evidense", "agents.radio: unknown policy"),
        ("share: evidence", "share: {fan: evidence}", "unknown variable 'fan' in `share`"),
        ("[fan]", "[fault]", "cannot be observed"),
        ("[fan]", "[fan], cause: falt", "nearest is 'fault'"),
        ("rack: {model: site.aitia", "rack: {model: gone.aitia", "gone.aitia: cannot read"),
        ("rack:", "../rack:", "an agent's name"),
        ("agents:", "dialogue: {preset: barmass}\nagents:", "nearest is 'barmas'"),
        ("agents:", "dialogue: {conclusion: popular}\nagents:", "nearest is 'most_popular'"),
        ("agents:", "dialogue: {threshold: 3}\nagents:", "site.yaml: threshold"),
        ("agents:", "dialogue: {trust: {rak: 0.5}}\nagents:", "nearest is 'rack'"),
    ],
)
def test_a_wrong_configuration_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError) as caught:
        load_agents(read_config(write_site(tmp_path, AGENTS.replace(old, new))))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Export\n\nLevel;LOS;note\n1,5;yes;a\n;;\nn/a;;b\n", [{"level": "1.5", "los": "yes"}, {}]),
        (
            'level,los\r\n"1,200.5",yes\r\n,\r\n\r\n3,\r\n',
            [{"level": "1200.5", "los": "yes"}, {}, {"level": "3"}],
        ),
        ('level\n1\n""\n\n2\n', [{"level": "1"}, {}, {"level": "2"}]),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, expected):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    assert [
        row.readings for row in CaseTable(tmp_path / "cases.csv", ["level", "los"], {"level"})
    ] == expected


def test_missing_columns(cases, capsys):
    CaseTable(cases, ["los", "fans"], ())
    assert "no column for 'fans' (is it 'fan'?)" in capsys.readouterr().err
    with pytest.raises(InputError, match="no column is one that an agent observes"):
        CaseTable(cases, ["humidity"], ())


def test_the_generated_code_is_current():
    script = Path(__file__).parents[2] / "protos" / "generate.py"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
