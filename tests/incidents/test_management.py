"""A domain with no collector marked, which may be managed in band or out of it."""

from msgspec.structs import replace

from aitia.alarms.records import Batch
from aitia.incidents.correlator import Correlator
from aitia.incidents.management import Management
from aitia.incidents.replay import Replay
from aitia.simulation.feed import Profile, simulate
from aitia.simulation.networks import furnish, generate
from aitia.simulation.scoring import Claim, score
from aitia.topology.model import Topology
from tests.incidents.scenes import batch, causes, down, replay, topology

# A chain from a to f. Its best connected device is d, which also has the spurs g and h.
LINKS = ("ab", "bc", "cd", "de", "ef", "dg", "dh")


def network(links):
    devices = ", ".join(f"{{name: {name}}}" for name in sorted(set("".join(links))))
    return f"devices: [{devices}]\nlinks:\n" + "".join(
        f"  - {{name: {a}{b}, a: {{device: {a}, port: {b}}}, b: {{device: {b}, port: {a}}}}}\n"
        for a, b in links
    )


CHAIN = network(LINKS)


def outage(time, ports, lost):
    def alarms(time, clear):
        polled = "".join(f"{time + 60} {device} DeviceUnreachable {clear}\n" for device in lost)
        return down(time, *ports, clear=clear) + polled

    return alarms(time, "") + alarms(time + 900, "clear")


def test_devices_behind_a_break_are_one_incident_on_the_first_day_whichever_side_the_collector_is():
    for port, lost, link in ("d:c", "abc", "cd"), ("b:c", "cdefgh", "bc"), ("a:b", "bcdefh", "ab"):
        (incident,) = replay(outage(0, [port], lost), topology(CHAIN))
        assert causes([incident]) == [("link_failure", link)]
        assert {f"device:{name}" for name in lost} <= set(incident.affected["cut off, state unknown"])


def test_alarms_that_fit_management_out_of_band_are_read_that_way():
    spur = "".join(outage(3600 * hour, ["d:g"], "g") for hour in range(5))
    assert causes(replay(spur, topology(CHAIN))) == [("device_down", "g")] * 5
    script = outage(0, ["d:c", "c:d"], "") + outage(3600, ["d:c", "a:b"], "bc")
    assert causes(replay(script, topology(CHAIN))) == [
        ("device_down", "b"),
        ("device_down", "c"),
        ("link_failure", "cd"),
    ]


def test_two_devices_that_die_together_do_not_make_management_in_band():
    for links, ports in (("ab", "bc"), ["b:a", "b:c"]), (("ab", "bc", "ca"), ["b:a", "b:c"]):
        found = replay(outage(0, ports, "ac"), topology(network(links)))
        assert causes(found) == [("device_down", "a"), ("device_down", "c")]
    *_, later = replay(outage(0, ["d:e"], "ef") + outage(3600, ["d:g"], "g"), topology(CHAIN))
    assert causes([later]) == [("device_down", "g")]


def test_the_same_two_devices_lost_again_and_again_are_cut_off():
    *_, last = replay("".join(outage(3600 * hour, ["d:e"], "ef") for hour in range(3)), topology(CHAIN))
    assert causes([last]) == [("link_failure", "de")]


def test_out_of_band_the_faults_of_a_neighbour_are_no_alternatives_for_an_unreachable_device():
    incidents = replay(outage(0, ["d:e"], "ef"), topology(CHAIN))
    (dead,) = [incident for incident in incidents if causes([incident]) == [("device_down", "e")]]
    assert "f" not in {cause.resource for cause in dead.causes}


def test_losing_every_device_is_one_incident_and_teaches_nothing():
    star = topology(network(("ab", "cb", "db")))
    dark, later = replay(outage(0, [], "abcd") + outage(3600, ["b:a"], "a"), star)
    assert dark.alarm_count == 4
    assert causes([later]) == [("device_down", "a")]


def test_what_was_learnt_outlives_a_restart_and_gives_way_to_later_evidence():
    player = Replay(topology(CHAIN))
    player.run(batch(outage(0, ["d:c"], "abc")))
    player.agents[""] = Correlator(player.topology, rows=rows_of(player.agents[""]))
    heard = outage(7200, ["d:c", "c:d"], "") + outage(10_800, ["d:e", "e:d"], "")
    incidents = player.run(batch(outage(3600, ["d:g"], "g") + heard + outage(14_400, ["d:g"], "g")))
    assert [incident.causes[0].cause for incident in incidents] == ["link_failure"] * 4 + ["device_down"]


def rows_of(correlator):
    return [(name, row) for name, row in correlator.checkpoint().items() if row is not None]


def test_leaving_the_collectors_unmarked_costs_little():
    marked = furnish(generate(60, seed=4), domains=2, seed=4)
    devices = tuple(replace(device, collector=False) for device in marked.devices.values())
    run, f1s = simulate(marked, 40, Profile(), seed=4), []
    for known in marked, Topology(replace(marked.inventory, devices=devices)):
        incidents = Replay(known).run(Batch(run.alarms))
        claims = [Claim(i.start, [(c.cause, c.resource) for c in i.causes]) for i in incidents]
        f1s.append(score(run, claims).f1)
    assert f1s[1] > f1s[0] - 0.06


def test_no_root_is_tried_in_a_corner_from_which_most_that_answer_would_be_cut_off(monkeypatch):
    tried, weight = set(), Management._weight

    def spy(self, island, root, goals):
        tried.add(root and self._network.name(root))
        return weight(self, island, root, goals)

    monkeypatch.setattr(Management, "_weight", spy)
    replay(outage(0, ["d:c", "a:b"], "bc"), topology(CHAIN))
    assert tried == {None, "CutOff(device:d)"}
