import csv
import json
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from aitia.alarms.records import Alarm, Batch
from aitia.discovery import history as histories
from aitia.discovery.graph import learn
from aitia.discovery.history import collect
from aitia.discovery.rules import measure
from aitia.discovery.simulation import Recipe, scores, simulate
from aitia.discovery.timeline import Timeline, relation
from aitia.discovery.writing import dumps
from aitia.errors import TooLarge
from aitia.fragments.library import Library
from aitia.incidents.replay import Replay
from aitia.topology.inventory import Device, End, Inventory, Link
from aitia.topology.model import Topology

START = 1.8e9
RING = Topology(
    Inventory(
        tuple(Device(f"r{n}", cards={"lc": ("east", "west")}) for n in range(6)),
        tuple(Link(a=End(f"r{n}", "east"), b=End(f"r{(n + 1) % 6}", "west")) for n in range(6)),
    )
)


def stream(*steps, faults=120):
    """Each step is (name, hops east, component, seconds or a range of them, chance)."""
    draw, alarms = random.Random(0), []
    for fault in range(faults):
        time, device = START + fault * 7200 + draw.uniform(0, 3600), draw.randrange(6)
        for name, hops, component, delay, chance in steps:
            if draw.random() < chance:
                at = round(time + (draw.uniform(*delay) if isinstance(delay, tuple) else delay))
                alarms.append(Alarm(at, f"r{(device + hops) % 6}", component, name, end=at + 100))
    return Batch(alarms)


def pairs(batch, topology=None):
    history = collect(batch, topology)
    return {(history.types[cause], history.types[effect]): direct for cause, effect, direct in learn(history)}


def incidents(batch, topology=RING, last=40):
    """Those of the last alarms, by the fragments that were learnt from all."""
    history = collect(batch, topology)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "found.yaml"
        path.write_text(dumps(history, measure(history, learn(history))), encoding="utf-8")
        library = Library.load([path])
    return Replay(history.topology, library).run(Batch(batch.alarms[-last:]))


def write_csv(path, batch):
    with path.open("w", newline="") as file:
        rows = [(a.time, a.end, a.device, a.name) for a in batch.alarms]
        csv.writer(file).writerows([("time", "end", "device", "alarm"), *rows])
    return path


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 50)), min_size=1, max_size=20), st.integers(0, 20)
)
def test_the_timeline_finds_what_a_double_loop_does(events, width):
    events.sort(key=lambda event: event[1])
    places, times = np.array(events).T
    timeline, steps = Timeline(places, times.astype(float)), [(0, 0), (0, 1), (2, 1)]
    anchors = timeline.project(np.arange(len(events)), relation(steps, 3, 3))
    which, found, lags = timeline.around(anchors, width, width)
    assert sorted(zip(anchors.onset[which], found, lags, strict=True)) == [
        (i, j, later - time)
        for i, (place, time) in enumerate(events)
        for j, (other, later) in enumerate(events)
        if (place, other) in steps and -width < later - time <= width
    ]


@pytest.mark.parametrize("clears", [True, False])
def test_a_random_graph_is_recovered_without_cycles(clears):
    simulated = simulate(Recipe(types=12, faults=2000, density=0.2, lateness=2, clears=clears), 7)
    found = pairs(simulated.batch, simulated.topology)
    assert scores(found, simulated.edges)[2] > 0.7
    assert nx.is_directed_acyclic_graph(nx.DiGraph(list(found)))


@pytest.mark.parametrize("tick", [1, 60, 300])
def test_noisy_devices_busy_hours_and_coarse_clocks_are_no_causes(tick):
    simulated = simulate(Recipe(types=8, devices=10, faults=5000, density=0), tick)
    polled = [
        replace(a, time=a.time // tick * tick, end=a.end // tick * tick) for a in simulated.batch.alarms
    ]
    assert not pairs(Batch(polled), simulated.topology)


@pytest.mark.parametrize("period", [300, 900])
def test_a_poller_that_visits_devices_in_turn_is_no_cause(period):
    draw = random.Random(0)
    polls = [(draw.randrange(2500), draw.randrange(3), name) for name in "abc" for _ in range(400)]
    alarms = [
        Alarm(START + n * period + 17 * d + draw.randrange(3), f"r{d}", "", name) for n, d, name in polls
    ]
    assert not pairs(Batch([replace(a, end=a.time + 100) for a in alarms]), RING)


def test_two_timers_are_no_cause_but_a_timer_with_an_effect_is():
    steps = [("backup", 24, 0), ("ntp", 1, 20), ("slow disk", 24, 200)]
    alarms = [
        Alarm(at, f"r{device}", "", name, end=at + 50)
        for name, hours, offset in steps
        for device in range(3)
        for at in np.arange(START + offset, START + 30 * 86_400, hours * 3600).tolist()
    ]
    assert list(pairs(Batch(alarms))) == [("backup", "slow disk")]


def test_the_result_ignores_the_order_of_records_and_a_stray_date():
    simulated = simulate(Recipe(types=8, faults=800, density=0.3), 3)
    alarms = simulated.batch.alarms
    found = pairs(simulated.batch, simulated.topology)
    assert found
    assert pairs(Batch(alarms[::-1]), simulated.topology) == found
    stray = pairs(Batch([replace(alarms[0], time=0, end=1), *alarms]), simulated.topology)
    assert scores(stray, found)[2] > 0.85


def test_an_effect_that_often_comes_first_is_still_the_effect():
    batch = stream(("cause", 0, "", 0, 1), ("effect", 0, "", (-15, 35), 0.8), faults=600)
    assert list(pairs(batch)) == [("cause", "effect")]
    history = collect(batch)
    (rule,) = measure(history, learn(history)).rules
    assert (rule.support / rule.trials, rule.delay, rule.early) == pytest.approx((0.8, 10, 0.3), rel=0.35)


@pytest.mark.parametrize("delay", [2, (1, 6), (60, 200)])
@pytest.mark.parametrize("heard", [(1, 1), (1, 0.5), (0.5, 1)])
def test_a_steady_lead_decides_whichever_type_is_commoner(delay, heard):
    batch = stream(("cause", 0, "", 0, heard[0]), ("effect", 0, "", delay, heard[1]), faults=300)
    assert list(pairs(batch)) == [("cause", "effect")]


def test_of_two_alarms_at_once_the_one_that_outlasts_is_the_cause():
    alarms = stream(("x", 0, "", 0, 1), ("y", 0, "", 0, 1)).alarms
    for cause, effect in ("xy", "yx"):
        lasting = [replace(a, end=a.end + 60 * (a.name == cause)) for a in alarms]
        assert list(pairs(Batch(lasting))) == [(cause, effect)]


def test_two_effects_of_one_cause_do_not_cause_each_other():
    batch = stream(("a", 0, "", 0, 1), ("b", 0, "", (10, 30), 0.7), ("c", 0, "", (35, 120), 0.7))
    assert pairs(batch) == {("a", "b"): True, ("a", "c"): True}


def test_an_effect_on_a_neighbour_needs_the_topology():
    batch = stream(("Laser Off", 0, "", 0, 1), ("Far End", 1, "", (10, 30), 1))
    assert not pairs(batch)
    assert list(pairs(batch, RING)) == [("Laser Off", "Far End")]
    assert [(i.causes[0].cause, i.alarm_count) for i in incidents(batch)] == [("root_Laser_Off", 2)] * 20


def test_alarms_on_ports_and_cards_have_their_root_there():
    steps = ("Hot", 0, "lc", 0, 1), ("TxOff", 0, "east", 20, 1), ("RxOff", 1, "west", 40, 1)
    batch = stream(*steps[1:])
    assert [(i.causes[0].cause, i.causes[0].resource) for i in incidents(batch)] == [
        ("root_TxOff", f"{alarm.device}:east") for alarm in batch.alarms[-40::2]
    ]
    found = incidents(stream(*steps[:2]))
    assert {(i.causes[0].cause, i.causes[0].resource[2:], i.alarm_count) for i in found} == {
        ("root_Hot", ":lc", 2)
    }


def test_what_follows_a_built_in_alarm_joins_its_built_in_cause():
    ends = [(name, *end, 0, 1) for name in ("LinkDown", "LOS") for end in ((0, "east"), (1, "west"))]
    found = incidents(stream(*ends, ("Tunnel Lost", 0, "east", (10, 30), 1)))
    assert [(i.causes[0].cause, i.alarm_count) for i in found] == [("link_failure", 5)] * 8


@settings(max_examples=15)
@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12))
@example('x"(device) -> y: {rate: 1}\n# &a *a')
@example("a) -| b\u2028\x85c")
@example("Down")
@example("null")
@example("010")
@example("root_the_cause")
@example("链路中断")
@example("long " * 190)
def test_a_name_stays_text(name):
    for cause, effect in ((name, "the effect"), ("the cause", name)):
        found = incidents(stream((cause, 0, "", 0, 1), (effect, 0, "", 20, 1), faults=20), last=2)
        assert [(i.causes[0].cause[:5], i.alarm_count) for i in found] == [("root_", 2)]


def test_spellings_of_a_name_are_one_type():
    batch = stream(("Fan Stop", 0, "", 0, 1), ("hot", 0, "", 20, 1))
    mixed = [replace(a, name="FAN_STOP") if n % 6 == 0 else a for n, a in enumerate(batch.alarms)]
    assert list(pairs(Batch(mixed))) == [("Fan Stop", "hot")]


def test_too_many_types_are_refused(monkeypatch):
    monkeypatch.setattr(histories, "MAX_TYPES", 1)
    with pytest.raises(TooLarge, match="alarm types"):
        collect(stream(("a", 0, "", 0, 1), ("b", 0, "", 0, 1)))


def test_discover_then_diagnose_with_no_topology(cli, tmp_path):
    alarms = write_csv(tmp_path / "a.csv", stream(("NO", 0, "", 0, 1), ("1.10", 0, "", 20, 1), faults=20))
    out, devices = tmp_path / "found.yaml", tmp_path / "devices.yaml"
    done = cli("discover", "--alarms", alarms, "--out", out, "--topology-out", devices, "--json")
    assert json.loads(done.stdout)["edges"] == [["NO", "1.10"]]
    done = cli("diagnose", "--topology", devices, "--alarms", alarms, "--fragments", out, "--json")
    assert [json.loads(line)["causes"][0]["cause"] for line in done.stdout.splitlines()] == ["root_NO"] * 20
    reviewed = out.read_text()
    assert "already exists" in cli("discover", "--alarms", alarms, "--out", out, code=2).stderr
    assert out.read_text() == reviewed


@pytest.mark.parametrize(("names", "faults"), [("a", 20), ("ab", 2)])
def test_too_little_gives_no_edges_and_says_why(cli, tmp_path, names, faults):
    alarms = write_csv(tmp_path / "a.csv", stream(*((name, 0, "", 0, 1) for name in names), faults=faults))
    done = cli("discover", "--alarms", alarms, "--out", tmp_path / "found.yaml", "--json")
    assert json.loads(done.stdout)["edges"] == []
    assert "Nothing to learn" in done.stderr
    assert "in no topology" in done.stderr
    assert Library.load([tmp_path / "found.yaml"]).fragments == Library.load().fragments


def test_the_silence_of_a_root_counts_however_often_its_effects_come_without_it():
    batch = stream(("A", 0, "", 0, 1), ("B", 0, "", 20, 1), ("C", 0, "", 40, 1))
    history = collect(batch, RING)
    text = dumps(history, measure(history, learn(history)))
    assert [line.split("(")[0].strip() for line in text.splitlines() if "everywhere" in line] == ["A", "B"]
    later = [replace(a, device="r0") for a in batch.alarms if a.name != "A" or a.time < START + 7200]
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "found.yaml").write_text(text)
        player = Replay(RING, Library.load([path]))
    player.run(Batch(later))
    reasoner = player.agents[""].reasoner
    assert reasoner.world.availability(reasoner.network.index["A", "device:r0"]) == pytest.approx(1)
