"""Verdicts on incidents, by HTTP."""

from msgspec.msgpack import decode
from msgspec.structs import replace

from aitia.incidents import explaining, feedback
from aitia_services.agent.alarms import store
from aitia_services.agent.learning.fragments import FragmentLearner
from aitia_services.runtime.learning.store import lessons
from tests.live.noc import (
    DOCKS,
    LAST_YEAR,
    QUICK,
    TOPOLOGY,
    Http,
    cut,
    eventually,
    old_storm,
    together,
    write_config,
)
from tests.services.site import agent, serving

DAY = 86_400


def cuts(days):
    """The same fault once a day, each time cleared."""
    raises = [alarm for day in days for alarm in cut(DOCKS, LAST_YEAR + day * DAY)]
    return raises + [replace(alarm, time=alarm.time + 600, state="clear") for alarm in raises]


async def taught(process, domain):
    database = process.host.database(f"agent-{domain}", "alarms", store.MIGRATIONS)
    return [decode(body, type=feedback.Lesson) for _, body in await database.read(lessons)]


async def test_corrections_change_the_next_incident_until_they_are_rolled_back(tmp_path):
    config = write_config(tmp_path, {"timing": QUICK}, learning={"after": 0})
    async with together(config) as (_, http):
        await http.send(cuts(range(8)))
        incidents = await http.until(lambda found: len(found) == 8)
        first, other = incidents[0]["causes"][:2]
        (domain,) = incidents[0]["domains"]
        assert incidents[0]["model_versions"] == {domain: 1}
        for incident in incidents * 2:
            given = {
                "id": incident["id"],
                "cause": other["cause"].upper(),
                "resource": other["resource"].upper(),
            }
            answer = await http.ok("/v1/feedback", given)
        assert answer["repeated"] and answer["feedback"]["resource"] == other["resource"]
        (record,) = (await http.ok(f"/v1/trust?agent={domain}"))["agents"]
        assert {c["cause"]: (c["named"], c["right"], c["occurred"]) for c in record["causes"]} == {
            first["cause"]: (8, 0, 0),
            other["cause"]: (0, 0, 8),
        }
        result = (await http.ok("/v1/models/retrain", {"agent": domain}))["result"]
        assert (result["state"], result["verdicts"]) == ("serving", 8)

    async with together(config) as (_, http):
        assert (await http.ok(f"/v1/domains/{domain}"))["learnt_version"] == 2
        await http.send(cut())
        (live,) = await http.until(len, "state=open")
        assert (live["causes"][0]["cause"], live["model_versions"]) == (other["cause"], {domain: 2})
        await http.send(cuts([8]))
        replayed = await http.until(lambda found: len(found) == 9, "state=closed")
        assert (replayed[0]["causes"][0]["cause"], replayed[0]["model_versions"]) == (
            other["cause"],
            {domain: 2},
        )

        assert (await http.ok(f"/v1/models/rollback?agent={domain}", {}))["model"]["serving"] == 1
        await http.send(cuts([9]))
        replayed = await http.until(lambda found: len(found) == 10, "state=closed")
        assert (replayed[0]["causes"][0]["cause"], replayed[0]["model_versions"]) == (
            first["cause"],
            {domain: 1},
        )


async def test_each_domain_hears_only_of_its_own_faults(tmp_path, monkeypatch):
    heard, study = [], FragmentLearner.study

    async def listen(self, lessons):
        heard.extend(lessons)
        return await study(self, lessons)

    monkeypatch.setattr(FragmentLearner, "study", listen)
    async with together(write_config(tmp_path, {"disclose": "domain"})) as (process, http):
        await http.send(old_storm())
        found = await http.until(lambda found: any(len(i["domains"]) > 1 for i in found))
        incident = max(found, key=lambda i: len(i["domains"]))
        name, (owner, *others) = incident["id"], incident["domains"]
        own = (await http.ok(f"/v1/domains/{owner}/incidents/{name}"))["incident"]["causes"][0]

        async def truths():
            await eventually(
                lambda: http.ok(f"/v1/feedback/{name}"), lambda it: not it["feedback"]["awaited"]
            )
            return {d: {lesson.truth for lesson in await taught(process, d)} for d in incident["domains"]}

        elsewhere = {domain: {feedback.ELSEWHERE} for domain in others}
        answer = await http.ok(
            "/v1/feedback", {"incident_id": incident["parts"][-1]["id"], "verdict": "confirm"}
        )
        assert (answer["feedback"]["id"], answer["feedback"]["cause"]) == (name, "domain_fault")
        assert await truths() == {owner: {(own["cause"], own["resource_id"])}} | elsewhere

        scene = (await http.ok(f"/v1/domains/{owner}/incidents/{name}"))["devices"]
        device = next(d["name"] for d in scene if d["domain"] == owner and d["kind"] == "device")
        await http.ok("/v1/feedback", {"id": name, "cause": "bad change", "resource": device})
        assert await truths() == {owner: {("bad_change", f"device:{device}")}} | elsewhere
        assert not any(device.encode() in lesson.SerializeToString() for lesson in heard)
        assert all(lesson.id.startswith(owner) for lesson in heard if lesson.fault)

        for given, status, reason in [
            ({"id": "north-99", "verdict": "confirmed"}, 404, "no incident or case"),
            ({"id": name, "cause": "power_los"}, 400, "nearest is 'power_loss'"),
            ({"id": name, "cause": "power_loss"}, 400, "name the resource"),
            ({"id": name, "cause": "power_loss", "resource": "atlantis"}, 400, "atlantis"),
            ({"id": name, "verdict": "correct"}, 400, "unknown verdict"),
            ({"id": name, "verdict": "no fault", "cause": "power_loss"}, 400, "no cause or resource"),
            ({"id": name, "verdikt": "confirmed"}, 400, "'verdict'"),
            ([name], 400, "an object"),
            (b"{", 400, "not JSON"),
            (b"[" * 60_000, 400, "not JSON"),
            (b" " * 70_000, 413, "limit"),
        ]:
            answer = await http.request("/v1/feedback", given)
            assert answer[0] == status and reason in answer[1]["error"], answer


async def test_a_correction_waits_for_a_domain_that_is_down(tmp_path):
    config = write_config(tmp_path, {"timing": QUICK})
    async with serving(config, "coalition") as manager:
        http, domain = Http(manager.url), TOPOLOGY.devices[DOCKS[0][0]].domain
        async with agent(config, domain, manager.host.address) as process:
            await Http(process.url).send(cut())
            (incident,) = await http.until(len)
        given = {"id": incident["id"], "cause": "bad_change", "resource": DOCKS[0][0]}
        assert (await http.ok("/v1/feedback", given))["feedback"]["awaited"] == [domain]
        async with agent(config, domain, manager.host.address) as process:
            (lesson,) = await eventually(lambda: taught(process, domain), len)
            assert lesson.truth == ("bad_change", f"device:{DOCKS[0][0]}")


async def test_a_surprising_explanation_flags_its_incident(tmp_path, monkeypatch, database_url):
    monkeypatch.setattr(explaining.Explainer, "_surprise", lambda *_: (20.0, "nothing fits"))
    async with together(write_config(tmp_path, {"timing": QUICK}, database={"url": database_url})) as (
        _,
        http,
    ):
        await http.send(cut())
        (incident,) = await http.until(len, "surprising=true")
        assert incident["surprising"] and incident["causes"][0]["cause"] == "link_failure"
        assert await http.incidents("surprising=false") == []
