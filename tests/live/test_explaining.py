"""Explaining takes the correlator's thread, so it is done no more often than it must be."""

import time

import pytest
from msgspec.structs import replace

from aitia.alarms.records import Alarm, Batch
from aitia.incidents.examining import Examiner
from aitia.incidents.records import Effect, Event
from aitia_services.agent.alarms.live import Live
from aitia_services.agent.explaining import incidents
from tests.live.noc import DOCKS, LAST_YEAR, QUICK, cut, eventually, together, write_config
from tests.live.test_hindsight import signs
from tests.live.test_memory import knowledge


@pytest.fixture
def made(monkeypatch):
    names, explain = [], Examiner.explain

    def counted(examiner, name, curves):
        names.append(name)
        return explain(examiner, name, curves)

    monkeypatch.setattr(Examiner, "explain", counted)
    return names


async def test_a_clear_alone_keeps_the_explanation(tmp_path, made):
    async with together(write_config(tmp_path, {"timing": QUICK})) as (_, http):
        await http.send(cut())
        (incident,) = await http.until(bool)
        path = f"/v1/domains/access/explanations/{incident['id']}"
        before = await http.ok(path)
        for device, port in DOCKS:
            await http.send(signs(device, time.time(), port, "clear"))
        await http.until(lambda found: found[0]["end"])
        after = await http.ok(path)
    assert after["revision"] > before["revision"] and after | {"revision": before["revision"]} == before
    assert made == [incident["id"]]


async def test_a_reader_of_a_large_incident_gets_its_last_explanation(tmp_path, monkeypatch, made):
    monkeypatch.setattr(incidents, "_QUICK_ALARMS", 0)
    monkeypatch.setattr(incidents, "_GATHER_SECONDS", 0.05)
    async with together(write_config(tmp_path, {"timing": QUICK})) as (_, http):
        await http.send(cut()[:3])
        (incident,) = await http.until(bool)
        await eventually(lambda: http.ok("/metrics"), lambda text: 'access",outcome="plausible"} 1' in text)
        monkeypatch.setattr(incidents, "_SECONDS_AN_ALARM", 1e9)  # so that it never finds a pause
        await http.send(cut()[3:])
        await http.until(lambda found: found[0]["alarm_count"] == 4)
        brief = await http.ok(f"/v1/domains/access/explanations/{incident['id']}")
    assert (brief["revision"], made) == (1, [incident["id"]])


@pytest.mark.parametrize(
    "change", [{"end": LAST_YEAR}, {"affected": {"dead": ("x",)}}, {"alarms": ()}, {"origin": "optical"}]
)
def test_only_a_new_end_keeps_the_explanation(change):
    known = knowledge(12)
    live = Live(known, {}, [], [], LAST_YEAR)
    live.take(Batch([Alarm(LAST_YEAR, min(known.topology.devices), "", "Odd", "critical")]), LAST_YEAR)
    live.flush(LAST_YEAR)
    live.flush(LAST_YEAR + 10)
    (incident,) = live.correlator.incidents()
    assert live.explain(incident.id)
    revised = replace(incident, revision=incident.revision + 1, **change)
    live._hold([Effect(Event.REVISED, LAST_YEAR + 11, revised)])
    assert (incident.id in live.briefs) == ("end" in change)
