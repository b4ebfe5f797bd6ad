"""Fitting a combination from a table."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aitia import tables
from aitia.argumentation import CaseAgent, Coalition, Combination, Settings
from aitia.argumentation.combination import Blend, Standing
from aitia.evaluation.hearing import hear, predictable
from aitia.evaluation.protocol import Setup, school
from aitia.evaluation.rehearsal import rehearse
from aitia.learning.cases import from_sheet
from tests.argumentation.networks import domains, probabilities, restrict


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_a_batch_gives_what_the_dialogues_do(seed, shared):
    rng = np.random.default_rng(seed)
    model, columns = domains(rng, 3)
    names = [name for own in columns for name in own]
    agents = [
        CaseAgent(f"a{n}", domains(rng, 3)[0], own, "evidence")
        if shared
        else CaseAgent(f"a{n}", restrict(model, own))
        for n, own in enumerate(columns)
    ]
    cells = rng.choice(["lo", "hi", "", "strange"], (12, 6), p=[0.4, 0.4, 0.15, 0.05])
    cases = from_sheet(tables.parse(table([*names, "fault"], [[*row, "f0"] for row in cells])))
    hidden = rng.random(cells.shape) < 0.3
    standings = {agent.name: Standing(tuple(rng.uniform(0.1, 2, 3)), (1.0,) * 3) for agent in agents}
    blend = Blend(1, ("f2", "f0", "f1"), standings, (0.1, -0.3, 0.0), 1.2, 0.5, 6)
    coalition = Coalition(agents, Settings(combination=Combination({"fault": blend})))
    assert predictable(coalition)
    docket, rows = hear(cases, [(coalition, np.arange(12), hidden)])
    assert sorted(rows) == list(range(12))
    for row, beliefs in zip(rows, blend.beliefs(docket, {}), strict=True):
        case = dict(zip(names, np.where(hidden[row], "", cells[row]).tolist(), strict=True))
        assert dict(zip(docket.causes, beliefs, strict=True)) == pytest.approx(
            probabilities(coalition.diagnose(case))
        )


def test_an_agent_gains_no_trust_from_rows_that_it_has_memorised():
    rng = np.random.default_rng(0)
    fibre = rng.random(150) < 0.5
    cells = rng.choice(list("uvwx"), (150, 120))
    cells[:, ::2] = "u"
    cells[:, 0] = np.where(fibre ^ (rng.random(150) < 0.25), "u", "v")
    rows = np.column_stack([cells, np.where(fibre, "fibre", "power")])
    cases = from_sheet(tables.parse(table([*(f"x{j}" for j in range(120)), "cause"], rows)))
    agents, schooled = school(cases, Setup("private", 2))

    def trust_in_noise(schooled):
        return np.mean(
            rehearse(Coalition(agents), cases, schooled).fit().blend("cause").agents["agent1"].trust
        )

    assert trust_in_noise(schooled) < 1.1 < trust_in_noise({})


def test_the_command_writes_a_combination_that_diagnose_uses(cli, tmp_path):
    """Simulated: a fault is a flap when the two domains disagree."""
    rng = np.random.default_rng(0)
    pairs = rng.choice(["up", "down"], (500, 2), p=[0.65, 0.35]).tolist()
    past, config, out = tmp_path / "past.csv", tmp_path / "coalition.yaml", tmp_path / "mix.json"
    past.write_text(
        table(["Radio", "Power", "cause"], [[a, b, "cut" if a == b else "flap"] for a, b in pairs])
    )
    for name in "radio", "power":
        cli("learn", past, "--cause", "cause", "--columns", name, "--out", tmp_path / f"{name}.aitia")
    config.write_text(
        "agents: {radio: {model: radio.aitia}, power: {model: power.aitia}}\n"
        "dialogue: {combination: mix.json}\n"
    )
    summary = json.loads(
        cli("learn", past, "--cause", "cause", "--config", config, "--out", out, "--json").stdout
    )
    assert summary["held_out"]["after"]["loss"] < summary["held_out"]["before"]["loss"]
    (tmp_path / "new.csv").write_text("radio,power\nup,up\nup,down\ndown,up\ndown,down\n")
    lines = cli("diagnose", "--config", config, "--cases", tmp_path / "new.csv", "--json").stdout.splitlines()
    assert [json.loads(line)["causes"][0]["cause"] for line in lines] == ["cut", "flap", "flap", "cut"]
    assert (
        "overwrite"
        in cli("learn", past, "--cause", "cause", "--config", config, "--out", config, code=2).stderr
    )
