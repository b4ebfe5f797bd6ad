"""First-day answers, with no history, from one central agent and from one agent per domain."""

import pytest

from aitia.fragments import messages
from aitia.incidents.replay import Replay
from tests.incidents.scenes import START, TWO_DOMAINS, batch, causes, down, replay, topology

LOST = "DeviceUnreachable"
OUT_OF_BAND = TWO_DOMAINS.replace(", collector: true", "")
SCENES = {
    "link": (down(0, "w2:b", "w3:a"), [("link_failure", "w23")]),
    "link, with only its ports' alarms": (
        down(0, "w2:b", "w3:a", alarms=["LinkDown"]),
        [("link_failure", "w23")],
    ),
    "momentary": (
        down(0, "w2:b", "w3:a") + down(0, "w2:b", "w3:a", clear="clear"),
        [("link_failure", "w23")],
    ),
    "no components": (down(0, "w2", "w3"), [("link_failure", "w23")]),
    "session": (down(0, "w2:b", "w3:a", alarms=["AdjacencyDown"]), [("session_failure", "w23")]),
    "optic": ("0 w2:b LowLight\n40 w2:b InterfaceErrors", [("optic_degraded", "w23")]),
    "optic, both ways": (
        down(0, "w2:b", "w3:a", alarms=["LowLight", "InterfaceErrors"]),
        [("optic_degraded", "w23")],
    ),
    "card": ("0 w1:lc0 CardFailure\n" + down(1, "w0:b", "w4:c"), [("card_failure", "w1:lc0")]),
    "device": (down(0, "w1:b", "w3:a") + f"90 w2 {LOST}", [("device_down", "w2")]),
    "power": (
        "0 w1 PowerAlarm\n" + down(1, "w0:a", "w0:b") + "".join(f"60 w{n} {LOST}\n" for n in range(1, 5)),
        [("power_loss", "mill")],
    ),
    "two faults": (
        down(0, "w2:b", "w3:a") + down(5, "w0:a", "w4:b", alarms=["AdjacencyDown"]),
        [("link_failure", "w23"), ("session_failure", "w40")],
    ),
    "border link": (down(0, "w3:x1", "n1:x"), [("link_failure", "x1")]),
    "border link, west alone alarms": (down(0, "w3:x1"), [("link_failure", "x1")]),
    "border link, north alone alarms": (down(0, "n1:x"), [("link_failure", "x1")]),
    "border session": (down(0, "w3:x1", "n1:x", alarms=["AdjacencyDown"]), [("session_failure", "x1")]),
    "border router": (down(0, "n1:x", "n2:x", "w2:b", "w4:a") + f"70 w3 {LOST}", [("device_down", "w3")]),
    "border router, little seen at home": (
        down(0, "n1:x", "n2:x") + f"70 w3 {LOST}\n3 w2:b LinkDown",
        [("device_down", "w3")],
    ),
    "shared duct": (down(0, "w1:b", "w2:a", "n1:b", "n2:a"), [("shared_risk", "duct")]),
    "one link of a shared duct": (down(0, "w1:b", "w2:a"), [("link_failure", "w12")]),
    "collector": ("".join(f"{n} w{n} {LOST}\n" for n in range(1, 5)), [("monitoring_failure", "west")]),
}


@pytest.mark.parametrize("name", SCENES)
def test_a_clear_fault_is_named_on_the_first_day_by_central_and_private_agents_alike(name):
    script, expected = SCENES[name]
    central, private = replay(script, central=True), replay(script)
    assert causes(central) == causes(private) == expected
    for one, other in zip(central, sorted(private, key=lambda incident: incident.start), strict=True):
        assert other.causes[0].probability == pytest.approx(one.causes[0].probability, abs=0.08)
        assert other.alarm_count == one.alarm_count
        assert sum(cause.probability for cause in other.causes) <= 1
        assert not other.partial


def test_dead_is_told_from_cut_off_and_a_standing_cut_counts_in_a_later_case():
    first = down(0, "n0:b", "n1:a") + "10 w0:b LowLight\n11 w0:b LowLight clear\n"
    second = down(1500, "n0:a") + f"1550 n1 {LOST}\n1560 n2 {LOST}"
    incidents = replay(first + second, central=True)
    assert causes(incidents) == [("link_failure", "n01"), ("link_failure", "n20")]
    assert "device:n1" in incidents[-1].affected["cut off, state unknown"]
    assert incidents[-1].alarm_count == 5


def test_devices_that_die_on_batteries_join_the_power_incident():
    mains = "0 w1 PowerAlarm\n1 w4 PowerAlarm\n5 n0:b LowLight\n6 n0:b LowLight clear\n"
    later = down(9000, "w0:a", "w0:b") + "".join(f"9060 w{n} {LOST}\n" for n in range(1, 5))
    incidents = replay(mains + later, central=True)
    assert causes(incidents) == [("power_loss", "mill")]
    assert incidents[0].alarm_count == 12


def test_a_declared_lack_of_alarms_is_no_silence():
    script = down(0, "w2:b", "w3:a", alarms=["AdjacencyDown"]) + down(-5000, "w0:b", "w1:a")
    blind = TWO_DOMAINS
    for site in ("farm", "gate"):
        blind = blind.replace(f"site: {site},", f"site: {site}, monitored: [AdjacencyDown],")
    chances = [replay(script, network, central=True)[-1].causes for network in (topology(), topology(blind))]
    plain, declared = ({cause.cause: cause.probability for cause in found} for found in chances)
    assert plain.get("link_failure", 0) < 0.05 < 0.3 < declared["link_failure"]


def test_unknown_alarms_are_grouped_by_place_and_a_lone_blip_is_background():
    player = Replay(topology(), central=True)
    script = "0 w1 FanTray\n9 w2 Humidity\n20 n1 FanTray\n30 ghost LinkDown\n31 ghost Smoke\n"
    incidents = player.run(batch(script + "900 w0:a InterfaceErrors\n901 w0:a InterfaceErrors clear"))
    assert causes(incidents) == [("unexplained", "ghost"), ("unexplained", "n1"), ("unexplained", "w1")]
    assert [incident.alarm_count for incident in incidents] == [2, 1, 2]
    assert player.background() == 1
    assert player.unmatched["alarm", "FanTray"] == 2


CHANGE = """
@prefix : <urn:aitia:network#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
<urn:ours:Rollout> rdfs:subClassOf :{kind} .
<urn:ticket:7> a <urn:ours:Rollout> ; :about <urn:aitia:resource:{about}> ; :at "2027-01-15T07:55:00Z" .
"""


def test_a_change_record_turns_dropped_sessions_into_a_bad_change_while_it_lasts():
    def told(time):
        script = down(time, "w3:a", "w2:b", "w3:b", "w4:a", alarms=["AdjacencyDown"])
        triples = messages.parse(CHANGE.format(kind="Change", about="device:w3"))
        return causes(Replay(topology()).run(batch(script), [triples, triples]))

    assert told(0) == [("bad_change", "w3")]
    assert told(86_400) == causes(replay(down(0, "w3:a", "w2:b", "w3:b", "w4:a", alarms=["AdjacencyDown"])))


def test_maintenance_marks_an_incident_planned_and_drops_no_alarm():
    triples = messages.parse(CHANGE.format(kind="Maintenance", about="link:w23"))
    (incident,) = Replay(topology()).run(batch(down(0, "w2:b", "w3:a")), [triples])
    assert (incident.planned, incident.alarm_count, incident.start) == (True, 6, START)


REDUNDANT = """
devices:
  - {name: a, feeds: [left, right]}
  - {name: b, feeds: [left]}
  - {name: c}
links:
  - {name: ac, a: {device: a, port: p}, b: {device: c, port: a}}
  - {name: bc, a: {device: b, port: p}, b: {device: c, port: b}}
  - {name: wan, a: {device: a, port: w}, b: {device: c, port: w}, over: [leased]}
circuits: [{name: leased, provider: acme}]
services:
  - {name: dns, hosts: [a, c]}
  - {name: portal, hosts: [c], needs: [dns]}
"""


@pytest.mark.parametrize(
    ("script", "expected", "state", "affected"),
    [
        (
            f"0 a PowerAlarm\n0 b PowerAlarm\n30 b {LOST}\n" + down(1, "c:b"),
            ("power_loss", "left"),
            "dead",
            "device:b",
        ),
        (
            "0 dns ProbeFailed\n5 portal ProbeFailed",
            ("service_failure", "dns"),
            "impaired",
            "service:dns service:portal",
        ),
        (
            down(0, "a:w", "c:w", alarms=["AdjacencyDown"]),
            ("provider_outage", "leased"),
            "without routing",
            "link:wan",
        ),
        ("0 a:p HighUtilisation\n9 a:p Discards", ("congestion", "ac"), "congested", "port:a:p"),
    ],
)
def test_feeds_services_providers_and_congestion(script, expected, state, affected):
    (incident,) = replay(script, topology(REDUNDANT))
    assert causes([incident]) == [expected]
    assert incident.affected[state] == tuple(affected.split())


def test_a_standing_fault_does_not_claim_a_later_failure_of_what_it_often_spares():
    first = down(0, "w1:b", "w2:a", "w1:c", "w4:c") + "10 w0:b LowLight\n11 w0:b LowLight clear\n"
    incidents = replay(first + down(1500, "w0:b", "w1:a"), topology(OUT_OF_BAND), central=True)
    assert causes(incidents) == [("link_failure", "w01"), ("unrecorded_risk", "w1")]
