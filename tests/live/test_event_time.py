import asyncio
import time
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aitia.alarms.records import Alarm
from aitia.simulation import feed, networks
from aitia.topology import reading
from aitia_api.v1.incident_pb2 import ConductReplayRequest
from aitia_services.agent.alarms import agent, lanes, player, store
from aitia_services.coalition.incidents import conducting
from tests.live.noc import (
    CUT_CAUSES,
    DOMAINS,
    LAST_YEAR,
    QUICK,
    STORM_CAUSES,
    apart,
    causes,
    cut,
    essence,
    eventually,
    fresh_storm,
    of,
    old_storm,
    replayed,
    together,
    write_config,
)

FAR_FUTURE = 4_070_908_800.0


async def test_an_export_gives_the_incidents_of_the_replay_however_it_arrives(tmp_path):
    config = write_config(tmp_path)
    topology = networks.furnish(networks.generate(24, 3), 3, 3)
    reading.write(topology, tmp_path / "network.yaml")
    run = feed.simulate(topology, 5, feed.Profile(faults=(1, 3), spacing=900), 3)
    alarms = [replace(alarm, time=alarm.time - feed.EPOCH + LAST_YEAR) for alarm in run.alarms]
    expected = essence(replayed(alarms, topology))
    assert any(len(incident[-2]) > 1 for incident in expected)
    first, *others = topology.domains
    async with together(config) as (_, http):
        account = await http.send(of(first, alarms, topology), first)
        assert set(account["outcomes"]) == {"recorded"}
        assert essence(await http.until(bool)) != expected  # its neighbours seem silent
    async with together(config) as (_, http):
        for domain in others:
            share = of(domain, alarms, topology)
            later = [alarm for alarm in share if alarm.time > LAST_YEAR + 2800]
            await http.send(later, domain)
            await http.send(share[: -len(later)], domain)
        await http.until(lambda found: essence(found) == expected)
        await http.send(later, domain)
        assert not (await http.ok(f"/v1/domains/{domain}"))["replay_pending"]  # a repeat adds nothing


async def test_a_replay_serves_those_who_ask_while_it_runs(monkeypatch):
    casts = []

    class Members:
        def invited(self, *others):
            return {"a", "b", *others}

    async def run(replay):
        casts.append(sorted(replay._invited))
        await asyncio.sleep(0)
        return set()

    def ask(*names):
        return asyncio.gather(*(conductor.conduct(ConductReplayRequest(agent=name)) for name in names))

    monkeypatch.setattr(conducting._Replay, "run", run)
    conductor = conducting.Conductor(Members(), None)
    await ask("a", "b")
    assert casts == [["a", "b"]]
    await ask("b", "c")
    assert casts[1:] == [["a", "b"], ["a", "b", "c"]]


async def test_records_that_hold_their_own_clear_close_the_last_incident(tmp_path):
    def lasting(alarms, seconds):
        return [replace(alarm, end=alarm.time + seconds) for alarm in alarms]

    storm = [alarm for alarm in old_storm() if alarm.state == "raise"]
    alarms = lasting(storm, 9000) + lasting(cut(when=LAST_YEAR + 86_400), 2600)
    expected = replayed(alarms)
    assert {incident["state"] for incident in expected} == {"closed"}
    async with together(write_config(tmp_path)) as (_, http):
        await http.send(alarms)
        await http.until(lambda found: essence(found) == essence(expected))


async def test_agents_apart_replay_an_export_as_one_process_does(tmp_path, postgresql):
    alarms = old_storm()
    expected = replayed(alarms)
    assert causes(expected) == STORM_CAUSES
    async with apart(write_config(tmp_path, database={"url": postgresql.new_database(), "lease": 60})) as (
        _,
        http,
        agents,
    ):
        for domain in DOMAINS:
            await agents[domain].send(of(domain, alarms), domain)
        await http.until(lambda found: essence(found) == essence(expected))
        (duct,) = await http.incidents("cause=shared_risk")
        assert sorted(duct["domains"]) == DOMAINS
        assert (await http.ok(f"/v1/incidents/{duct['id']}"))["transcript"]["participants"] == DOMAINS


async def test_a_live_storm_survives_a_restart_and_an_alarm_from_the_far_future(tmp_path):
    config, alarms = write_config(tmp_path, {"timing": QUICK}), fresh_storm()
    stray = Alarm(FAR_FUTURE, "olt-ferry", "xe1", "LinkDown")
    async with together(config) as (_, http):
        account = await http.send([*alarms[: len(alarms) // 3], stray])
        assert account["outcomes"].count("recorded") == 1
        await http.until(bool)
    async with together(config) as (_, http):
        await http.send(alarms[len(alarms) // 3 :])
        await http.send(cut(when=LAST_YEAR))

        def right(found):
            live = [incident for incident in found if not incident["recorded"]]
            past = [incident for incident in found if incident["start"] < "2026-02"]
            total = sum(incident["alarm_count"] for incident in replayed_live)
            return (causes(live), causes(past)) == (STORM_CAUSES, CUT_CAUSES) and total == sum(
                i["alarm_count"] for i in live
            )

        replayed_live = replayed(alarms)
        assert causes(replayed_live) == STORM_CAUSES
        found = await http.until(right)
        assert all(i["state"] == "open" and i["provisional"] for i in found if not i["recorded"])


async def test_timers_run_on_the_wall_clock_when_nothing_arrives(tmp_path):
    timing = QUICK | {"window": 1, "hold": 0.5}
    async with together(write_config(tmp_path, {"timing": timing})) as (_, http):
        now = time.time() - 200
        raises = cut(when=now)
        await http.send(raises, "access")
        await http.send([replace(alarm, time=now + 100, state="clear") for alarm in raises], "access")
        (incident,) = await http.until(bool, "state=closed")
        assert incident["causes"][0]["resource"] == "feeder-docks"
        assert not incident["provisional"]


async def test_a_clear_of_now_ends_a_recorded_alarm(tmp_path):
    raises = cut(when=time.time() - 7200)
    async with together(write_config(tmp_path)) as (_, http):
        await http.send(raises)
        await http.until(lambda found: causes(found) == CUT_CAUSES, "state=open")
        account = await http.send([replace(alarm, time=time.time(), state="clear") for alarm in raises])
        assert "clear_first" not in account["outcomes"]
        await http.until(lambda found: causes(found) == CUT_CAUSES, "state=closed")


async def test_a_full_recording_is_sealed_in_every_domain_and_keeps_its_incidents(tmp_path, monkeypatch):
    alarms = [
        *cut(when=LAST_YEAR),
        Alarm(LAST_YEAR, "core-city1", "", "Odd"),
        Alarm(LAST_YEAR, "roadm-city", "", "Odd"),
    ]
    monkeypatch.setattr(agent, "MAX_RECORDED", len(of("access", alarms)))
    async with together(write_config(tmp_path)) as (_, http):
        await http.send(alarms)
        next_day = [replace(alarm, time=alarm.time + 86_400) for alarm in alarms]
        for domain in DOMAINS:
            await eventually(
                lambda d=domain: http.ok(f"/v1/domains/{d}"), lambda status: not status["recorded"]
            )
        before = await http.until(lambda found: len(found) == len(DOMAINS))
        await http.send(next_day)
        found = await http.until(lambda found: len(found) == 2 * len(before))
        assert found[len(before) :] == before


@given(st.lists(st.floats(-9000, 9000), max_size=30))
def test_records_close_in_time_share_a_lane_and_distant_ones_are_never_live(offsets):
    alarms = [Alarm(LAST_YEAR + offset, "r", "", "LinkDown") for offset in sorted(offsets)]
    verdicts = lanes.current(alarms, LAST_YEAR)
    for at, (alarm, live) in enumerate(zip(alarms, verdicts, strict=True)):
        assert not live or abs(alarm.time - LAST_YEAR) <= 3600
        if at and alarm.time - alarms[at - 1].time <= 300:
            assert live == verdicts[at - 1]


async def test_a_replay_does_not_wait_for_a_clock_that_was_ahead():
    ahead = SimpleNamespace(name="ip", backlog=store.Backlog(1, 1, 1, time.time() + 3600))
    settling = asyncio.create_task(player.Player(ahead, None)._settle(0.01))
    assert (await asyncio.wait([settling], timeout=10))[0] == {settling}
