import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import aitia
from aitia.models import FactorGraph, Table, Variable


@pytest.fixture
def pair(tmp_path):
    path = tmp_path / "pair.uai"
    path.write_text("MARKOV 2 2 2 1 2 0 1 4 0.4 0 0.3 0.25")
    return path


@pytest.fixture
def hard(tmp_path):
    rng = np.random.default_rng(0)
    variables = [Variable(str(i), ("0", "1")) for i in range(300)]
    tables = [Table([variables[i] for i in rng.permutation(300)[:3]], rng.random(8)) for _ in range(900)]
    aitia.save(FactorGraph(variables, tables), tmp_path / "hard.uai")
    return tmp_path / "hard.uai"


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_best_are_listed_in_order(cli, pair):
    found = lines(cli("mpe", pair, "-m", 9, "--json"))
    assert [10 ** line["log10_value"] for line in found] == pytest.approx([0.4, 0.3, 0.25])
    assert found[0]["assignment"] == {"0": "0", "1": "0"}
    assert found[0]["optimal"]


def test_summing_a_variable_out_changes_the_choice(cli, pair):
    assert lines(cli("mpe", pair, "--over", "0", "--json"))[0]["assignment"] == {"0": "1"}


def test_a_variable_to_choose_may_differ_in_letter_case(cli, tmp_path):
    fibre = Variable("fibre", ("up", "cut"))
    aitia.save(FactorGraph([fibre], [Table([fibre], [1, 2])]), path := tmp_path / "m.aitia")
    assert lines(cli("mpe", path, "--over", "Fibre", "--json"))[0]["assignment"] == {"fibre": "cut"}


def test_no_solution_is_an_answer(cli, pair):
    assert "No solution" in cli("mpe", pair, "-e", "0=0", "-e", "1=1").stdout


def test_a_time_limit_gives_the_best_found(cli, hard):
    (found,) = lines(cli("mpe", hard, "--time-limit", 2, "--json"))
    assert not found["optimal"]
    assert found["log10_value"] == pytest.approx(aitia.load(hard).log10_value(found["assignment"]))
    assert found["log10_value"] < found["log10_upper_bound"]


def test_ctrl_c_prints_the_best_so_far(hard):
    command = [sys.executable, "-m", "aitia_services", "mpe", hard, "--json", "--time-limit", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "at most" in line and "inf" not in line)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert "Interrupted" in err
    assert len(json.loads(out)["assignment"]) == 300
