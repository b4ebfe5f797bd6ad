"""The life of incidents, restarts, learning, and what crosses a boundary."""

import re
from dataclasses import replace
from itertools import product

import msgspec
import pytest

from aitia.alarms import intake
from aitia.alarms.conditions import Timing
from aitia.alarms.records import Alarm, Batch, Window
from aitia.alarms.resolver import Resolver
from aitia.argumentation import Act, Reply
from aitia.argumentation.messages import Absence
from aitia.incidents.combining import withheld
from aitia.incidents.correlator import Correlator
from aitia.incidents.records import TRANSITIONS, Event, Settings, State, Summons, after
from aitia.incidents.replay import Replay
from aitia.simulation.feed import Profile, simulate
from aitia.simulation.networks import furnish, generate
from aitia.simulation.scoring import Claim, score
from aitia_services import demo
from tests.incidents.scenes import START, TWO_DOMAINS, batch, causes, down, topology


def trace(script):
    player, lines = Replay(topology(), central=True), []
    player.on_effect = lambda e: lines.append(
        (round(e.time - START), e.event, e.incident.id[-1], e.incident.causes[0].cause, e.other[-1:])
    )
    player.run(batch(script))
    return lines


def milestones(script):
    return [line for line in trace(script) if line[1] != Event.REVISED]


@pytest.fixture(scope="module")
def simulated():
    network = furnish(generate(40, seed=3), domains=3, seed=3)
    return network, simulate(network, 16, Profile(spacing=900, overlap=True), seed=3)


def test_every_state_and_event_is_allowed_or_refused_by_name():
    for state, event in product([None, *State], Event):
        if (state, event) in TRANSITIONS:
            assert (after(state, event) is State.OPEN) == (
                event in (Event.OPENED, Event.SPLIT, Event.REVISED)
            )
        else:
            with pytest.raises(RuntimeError, match=event):
                after(state, event)


def test_a_provisional_answer_is_revised_under_its_id_and_closes_after_the_hold_down():
    ports = "w1:b", "w3:a"
    script = down(0, "w1:b") + down(20, "w3:a") + "60 w2 DeviceUnreachable\n"
    lines = trace(script + down(1000, *ports, clear="clear") + "1000 w2 DeviceUnreachable clear")
    assert lines[0] == (3, Event.OPENED, "1", "link_failure", "")
    assert lines[-1] == (1303, Event.CLOSED, "1", "device_down", "")
    assert {line[2] for line in lines} == {"1"}


def test_two_incidents_merge_when_one_cause_turns_up_for_both():
    early = down(0, "w2:b", "w3:a", alarms=["AdjacencyDown"]) + down(0, "w4:a", "w3:b", alarms=["LinkDown"])
    lines = milestones(early + down(20, "w2:b", "w4:a", "n1:x", "n2:x") + "20 w3 DeviceUnreachable")
    assert [line[1] for line in lines] == [Event.OPENED, Event.OPENED, Event.MERGED]
    assert {lines[-1][2], lines[-1][4]} == {"1", "2"}


def test_an_incident_splits_when_some_of_its_alarms_get_another_cause():
    lines = milestones(down(0, "w0:b", "w1:a", "w1:b", "w2:a") + down(20, "n1:b", "n2:a"))
    assert lines[1:] == [(29, Event.SPLIT, "2", "link_failure", "1")]


def test_an_incident_is_retracted_when_the_alarms_that_should_follow_do_not():
    lines = milestones("0 w2:b AdjacencyDown\n10 w2:b AdjacencyDown clear")
    assert [line[:2] for line in lines] == [(3, Event.OPENED), (300, Event.RETRACTED)]


def test_a_fault_that_returns_within_the_hold_down_is_one_incident_and_a_later_one_follows_it():
    ports = "w2:b", "w3:a"
    script = "".join(down(up, *ports) + down(up + 500, *ports, clear="clear") for up in (0, 700, 5000))
    first, second = Replay(topology()).run(batch(script))
    assert (first.end, first.state) == (START + 1200, State.CLOSED)
    assert (second.start, second.follows) == (START + 5000, first.id)


@pytest.mark.parametrize("central", [True, False])
def test_reminders_stay_in_their_incident_but_uncleared_alarms_do_not_hide_a_later_fault(central):
    script = "".join(down(time, "w2:b", "w3:a") for time in (0, 1800, 3600, 5400, 40_000))
    first, second = Replay(topology(), central=central).run(batch(script))
    assert (first.start, second.start, second.follows) == (START, START + 40_000, first.id)
    assert first.causes[0].cause == second.causes[0].cause == "link_failure"


def strays(count, alarm="LinkDown"):
    """A fault that shows what the feed carries, then a lone alarm each hour that lasts for ten minutes."""
    script = down(-9000, "w2:b", "w3:a") + down(-8000, "w2:b", "w3:a", clear="clear")
    for at, port in enumerate(("w0:b", "w1:b", "w2:b", "w3:b", "n1:b")[:count]):
        script += f"{3600 * at} {port} {alarm}\n{3600 * at + 600} {port} {alarm} clear\n"
    return script


def opened_after(time, alarms):
    """The seconds from `time` to the opening of each incident."""
    player, effects = Replay(topology(), central=True), []
    player.on_effect = effects.append
    player.run(alarms)
    return [e.time - START - time for e in effects if e.event is Event.OPENED and e.time > START + time]


def test_where_alarms_often_stray_a_lone_one_is_shown_only_if_it_stays():
    assert opened_after(0, batch(strays(1))) == [300]
    assert opened_after(4 * 3600, batch(strays(5))) == []
    assert opened_after(20_000, batch(strays(4) + "20000 n1:b LinkDown")) == [1800]


def test_a_watched_alarm_is_shown_when_it_is_repeated():
    script = strays(4) + "".join(f"{time} n1:b LinkDown\n" for time in range(20_000, 30_000, 600))
    assert opened_after(20_000, batch(script))[0] == 900


def test_a_critical_alarm_of_a_type_that_never_strayed_is_not_watched():
    alarms = batch(strays(4))
    alarms.alarms.append(Alarm(START + 20_000, "w1", "lc0", "CardFailure", "critical"))
    assert opened_after(20_000, alarms)[0] <= 300


def test_silence_says_nothing_while_the_feed_is_down():
    alarms = batch(down(-5000, "w0:b", "w1:a") + down(0, "w2:b", "w3:a", alarms=["AdjacencyDown"])).alarms

    def chance_of_session(windows):
        incident = Replay(topology(), central=True).run(Batch(alarms, windows=windows))[-1]
        return next(cause.probability for cause in incident.causes if cause.cause == "session_failure")

    assert chance_of_session([Window("gap", "feed_down", START - 60, START + 60)]) < 0.7
    assert chance_of_session([]) > 0.9


@pytest.mark.parametrize("central", [True, False])
def test_restarts_from_stored_rows_change_nothing(simulated, central):
    network, run = simulated
    steady, restarted = (Replay(network, central=central) for _ in range(2))
    stores = {name: {} for name in restarted.agents}
    for number, alarm in enumerate(intake.in_order(Batch(run.alarms), restarted.resolver)):
        restarted.feed(alarm)
        for name, agent in restarted.agents.items():
            stores[name] = {key: row for key, row in (stores[name] | agent.checkpoint()).items() if row}
            if number % 71 == 0:
                rows = reversed(stores[name].items())
                restarted.agents[name] = Correlator(
                    agent.topology, agent.library, domain=agent.domain, rows=rows
                )
    restarted.until(float("inf"))

    def outcome(incidents):
        return [(i.start, i.causes[0].cause, i.causes[0].resource, i.alarm_count, i.state) for i in incidents]

    assert outcome(restarted.incidents()) == outcome(steady.run(Batch(run.alarms)))


def test_a_new_topology_keeps_the_open_incidents():
    old = Correlator(topology())
    intake.take(batch(down(0, "w2:b", "w3:a")), Resolver(old.topology), old.lifecycle, START)
    old.advance(START), old.advance(START + 5)
    smaller = topology("\n".join(line for line in TWO_DOMAINS.splitlines() if "w14" not in line))
    new = Correlator(smaller, rows=[(name, row) for name, row in old.checkpoint().items() if row])
    (effect,) = new.advance(START + 400)
    assert (effect.incident.id, effect.incident.provisional) == (old.incidents()[0].id, False)


def test_an_agent_answers_alone_when_no_coalition_concludes_or_its_neighbour_is_absent():
    agent = Correlator(topology().slice("west"), domain="west")
    intake.take(batch(down(0, "w3:x1")), Resolver(agent.topology), agent.lifecycle, START)
    agent.advance(START)
    assert [type(effect) for effect in agent.advance(agent.due)] == [Summons]
    (effect,) = agent.advance(agent.due)
    assert (effect.incident.partial, effect.incident.causes[0].resource) == (True, "x1")

    class Absent:
        def answer(self, turn):
            return Reply("north", turn.round, Act.ABSENT, None, Absence.UNREACHABLE)

    class CutOff(Replay):
        def argue(self, dialogue, advocates):
            return super().argue(dialogue, {**advocates, "north": Absent()})

    (incident,) = CutOff(topology()).run(batch(down(0, "w3:x1")))
    assert (incident.partial, incident.causes[0].resource) == (True, "x1")


def test_a_case_that_would_settle_without_a_neighbour_waits_for_it():
    class Absent:
        def answer(self, turn):
            return Reply("north", turn.round, Act.ABSENT, None, Absence.UNREACHABLE)

    class Outage(Replay):
        def argue(self, dialogue, advocates):
            away = START + 200 < self.agents["west"].now < START + 400
            return super().argue(dialogue, {**advocates, "north": Absent()} if away else advocates)

    replay, revisions = Outage(topology()), []
    replay.on_effect = lambda effect: revisions.append(effect.incident)
    (incident,) = replay.run(batch(down(0, "w3:x1")))
    assert any(revision.partial for revision in revisions)
    assert (incident.partial, incident.provisional) == (False, False)


def test_a_fault_stays_when_the_only_domain_that_saw_it_settles_first():
    script = down(0, "n1:x", "n2:x") + "299 w3:b InterfaceErrors\n299 w3:b InterfaceErrors clear"
    slow = Settings(first_answer=300, cadence=300)
    (central,) = Replay(topology(), central=True, settings=slow).run(batch(script))
    assert causes(Replay(topology(), settings=slow).run(batch(script))) == causes([central])


def test_only_shared_resources_cross_a_boundary(simulated):
    network, run = simulated
    turns, replies = [], []
    assert len(network.domains) == 3

    class Tapped:
        def __init__(self, advocate):
            self.advocate = advocate

        def answer(self, turn):
            turns.append(turn)
            replies.append(self.advocate.answer(turn))
            return replies[-1]

    class Recorded(Replay):
        def argue(self, dialogue, advocates):
            return super().argue(dialogue, {name: Tapped(advocate) for name, advocate in advocates.items()})

    incidents = Recorded(network).run(Batch(run.alarms))
    arguments = [reply.argument for reply in replies if reply.argument]
    statements = [s for a in arguments for s in (*a.likelihoods, *a.assumptions, *a.proposals)]
    assert len(arguments) > 20
    for statement in statements:
        assert {variable[:-1].partition("(")[2] for variable in statement.variables} <= set(network.shared)
    veiled = 0
    for turn, reply in zip(turns, replies, strict=True):
        heard = msgspec.json.encode(turn).decode()
        veiled += "elsewhere" in heard
        for resource in re.findall(r"\((.*?)\)", heard):
            assert reply.agent in network.shared[resource]
    assert veiled > 20
    traffic = msgspec.json.encode([turns, replies, [withheld(i, causes=False) for i in incidents]]).decode()
    for word in ("port:", "card:", "device:", *{alarm.name for alarm in run.alarms}):
        assert word not in traffic


def test_private_agents_come_close_to_the_central_one(simulated):
    network, run = simulated
    found = [
        set(causes(Replay(network, central=central).run(Batch(run.alarms)))) for central in (True, False)
    ]
    central, private = ({label for label in labels if label[0] != "unexplained"} for labels in found)
    assert len(central & private) >= 0.8 * len(central) > 10


def test_leaks_and_priors_follow_the_stream():
    network = furnish(generate(40), domains=1)

    def learn(profile):
        player, run = Replay(network), simulate(network, 40, profile)
        incidents = player.run(Batch(run.alarms))
        (agent,) = player.agents.values()
        parameters = agent.reasoner.network.parameters
        values = {p.entry: agent.reasoner.world.values[at] for at, p in enumerate(parameters)}
        claims = [Claim(i.start, [(c.cause, c.resource) for c in i.causes]) for i in incidents]
        return values, score(run, claims)

    faulty = Profile(faults=(2, 2), loss=0, spurious=0, lacking=0)
    (clean, found), (noisy, false) = learn(faulty), learn(replace(faulty, faults=(0, 0), spurious=4))
    assert noisy["LinkDown(port)"] > 20 * clean["LinkDown(port)"]
    assert clean["link_failure(link)"] > 10 * noisy["link_failure(link)"]
    assert found.f1 > 0.75
    assert len(false.claims) <= 3


def test_a_chronic_condition_stops_opening_incidents():
    script = "".join(f"{n * 900} w1 FanTray\n{n * 900 + 30} w1 FanTray clear\n" for n in range(40))
    player = Replay(topology())
    shown = Timing().chronic_episodes - 1
    assert (len(player.run(batch(script))), player.background()) == (shown, 40 - shown)


def test_alarms_that_arrive_during_a_dialogue_get_one_of_their_own():
    """The optical domain has been blamed in its silence, and gets its alarms as the next dialogue closes."""
    network = demo.network()
    raises = [alarm for alarm in demo.storm(network) if alarm.state == "raise"]
    now = raises[-1].time + 30

    def send(domain, time):
        for alarm in raises:
            if network.devices[alarm.device].domain == domain:
                player.agents[domain].lifecycle.apply(player.resolver.resolve(alarm), time)
        assert not player.agents[domain].advance(time)

    class Overtaken(Replay):
        sent = False

        def argue(self, dialogue, advocates):
            diagnosis = super().argue(dialogue, advocates)
            case = advocates["optical"].case()
            if case and case.incidents and not self.sent:
                self.sent = True
                send("optical", self.agents["optical"].now)
            return diagnosis

    player = Overtaken(network)
    send("access", now)
    send("ip", now)
    # Both summon before either is answered, as they do when they run apart.
    summonses = [s for domain in ("access", "ip") for s in player.agents[domain].advance(now + 3)]
    player._handle(summonses, now + 3)
    player.until(now + 60)
    assert player.sent
    assert causes(player.incidents()) == [("power_loss", "hilltop"), ("shared_risk", "river-duct")]
