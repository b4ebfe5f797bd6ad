"""What was diagnosed on too little is put right, under the same ids."""

import asyncio
import time

import pytest

from aitia.alarms.records import Alarm
from aitia_services.agent.alarms import lanes
from tests.live.noc import QUICK, Http, apart, causes, together, write_config
from tests.services.site import agent

TWO = """
devices:
  - {name: par1, site: paris, domain: west}
  - {name: par2, site: lille, domain: west}
  - {name: lon1, site: london, domain: north}
  - {name: lon2, site: leeds, domain: north}
links:
  - {name: channel, a: {device: par1, port: et0}, b: {device: lon1, port: et0}}
  - {name: sea, a: {device: par2, port: et0}, b: {device: lon2, port: et0}}
  - {name: france, a: {device: par1, port: et1}, b: {device: par2, port: et1}}
  - {name: england, a: {device: lon1, port: et1}, b: {device: lon2, port: et1}}
"""
BRIEF = QUICK | {"window": 1, "hold": 0.2, "cadence": 0.3}


def two_domains(folder, timing):
    config = write_config(folder, {"timing": timing})
    (folder / "network.yaml").write_text(TWO)
    return config


def signs(device, when, port="et0", state="raise"):
    return [Alarm(when, device, port, name, "major", state) for name in ("LinkDown", "LossOfSignal")]


def is_whole(found):
    return [(causes([i]), i["alarm_count"], i["partial"], sorted(i["domains"])) for i in found] == [
        ({("link_failure", "channel")}, 4, False, ["north", "west"])
    ]


def is_final(found):
    return found and not any(incident["provisional"] for incident in found)


async def test_a_lagging_feed_is_diagnosed_with_its_neighbours_live_alarms(tmp_path, monkeypatch):
    config, when = two_domains(tmp_path, BRIEF), time.time()
    async with together(config) as (_, http):
        await http.send(signs("par1", when))
        await http.until(is_final)
        monkeypatch.setattr(lanes, "_LATE", 0)
        assert (await http.send(signs("lon1", when)))["outcomes"] == ["recorded"] * 2
        (whole,) = await http.until(is_whole)
        assert "west-1" in {part["id"] for part in whole["parts"]}
        monkeypatch.undo()
    async with together(config) as (_, http):
        for device in ("lon1", "par1"):
            await http.send(signs(device, time.time(), state="clear"))
        await http.until(lambda found: is_whole(found) and found[0]["state"] == "closed")


@pytest.mark.parametrize("closed", [False, True])
async def test_a_final_partial_incident_is_revised_when_the_agent_returns(tmp_path, closed):
    config, when = two_domains(tmp_path, BRIEF), time.time() - 20

    def fault(device):
        return signs(device, when) + (signs(device, when + 15, state="clear") if closed else [])

    async with apart(config, ["west"]) as (manager, http, agents):
        await agents["west"].send(fault("par1"))
        (alone,) = await http.until(is_final, "state=closed" if closed else "")
        assert alone["partial"]
        async with agent(config, "north", manager.host.address) as north:
            await http.until(lambda found: not any(incident["partial"] for incident in found))
            await Http(north.url).send(fault("lon1"))
            (whole,) = await http.until(is_whole)
        assert alone["id"] in {part["id"] for part in whole["parts"]}


async def test_an_agent_that_lost_its_database_gives_new_ids(tmp_path):
    config = two_domains(tmp_path, QUICK)
    async with apart(config, []) as (manager, http, _):
        for number, ends in enumerate((("par1", "par2"), ("par2", "par1")), 1):
            async with agent(config, "west", manager.host.address) as west:
                await Http(west.url).send([a for end in ends for a in signs(end, time.time(), "et1")])
                found = await http.until(lambda found, n=number: len(found) == n)
            for path in west.host.data_dir.glob("agent-west*"):
                path.unlink()
    assert sorted((i["id"], i["state"]) for i in found) == [("west-1", "closed"), ("west-2", "open")]


async def test_simulate_feeds_a_domain_whose_name_has_accents(tmp_path, cli):
    config, network = two_domains(tmp_path, QUICK), tmp_path / "network.yaml"
    network.write_text(TWO.replace("west", "Île-de-France").replace("north", "Région Nord"))
    async with together(config) as (_, http):
        await asyncio.to_thread(cli, "simulate", "--topology", network, "--episodes", 2, "--to", http.url)
        assert 'outcome="recorded"' in await http.ok("/metrics")


async def test_a_domain_may_be_called_anything(tmp_path):
    config = two_domains(tmp_path, QUICK)
    (tmp_path / "network.yaml").write_text(TWO.replace("west", '"West Core, Inc."'))
    async with together(config) as (_, http):
        await http.send(signs("par1", time.time()), "West%20Core,%20Inc.")
        await http.send(signs("lon1", time.time()), "North/")
        await http.until(lambda found: [i["alarm_count"] for i in found] == [4], "domain=West+Core,+Inc.")
