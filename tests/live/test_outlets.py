import json
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from aitia.fragments.world import WINDOW
from aitia.incidents.records import Event, Incident, State, Symptom
from aitia_api.v1 import incident_pb2 as pb
from aitia_api.v1.incident_pb2_grpc import ConveningServiceStub
from aitia_services.agent.alarms import store as agent_store
from aitia_services.coalition.incidents import queries, store, tables
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime import tables as common
from tests.live.noc import CUT_CAUSES, QUICK, apart, causes, cut, eventually, together, write_config


def part(name, start, resource, revision=1, state="CLOSED", **more):
    cause = pb.IncidentCause(cause="device_down", resource=resource, probability=1)
    return pb.Incident(
        id=name,
        revision=revision,
        state=f"INCIDENT_STATE_{state}",
        start_time=wire.stamp(start),
        domains=[name.partition("-")[0]],
        causes=[cause],
        alarm_count=1,
        **more,
    )


@pytest.fixture
async def manager(tmp_path, database_url):
    async with apart(write_config(tmp_path, database={"url": database_url}), []) as (process, http, _):
        stub = ConveningServiceStub(process.host.peers.channel(process.host.address))
        http.report = lambda *parts: stub.ReportIncidents(
            pb.ReportIncidentsRequest(agent=parts[0].domains[0], incidents=parts)
        )
        http.database = partial(process.host.database, "incidents", "incidents", tables.MIGRATIONS)()
        http.host = process.host
        yield http


async def ids(http, query=""):
    return [incident["id"] for incident in await http.incidents(query)]


async def test_a_long_request_for_a_listing_is_not_kept(manager):
    queries._page_query.cache_clear()
    assert await ids(manager, f"cause={'x' * 5000}") == await ids(manager, "cause=x") == []
    assert queries._page_query.cache_info().currsize == 1


async def test_the_incidents_around_a_moment_are_those_that_then_stood(manager):
    def held(name, start, end, state=State.CLOSED):
        alarms = (Symptom("r", "LinkDown", "", "d", "major", start),)
        incident = Incident(id=name, start=start, end=end, state=state, causes=(), alarms=alarms)
        return agent_store.Held(wire.versioned(incident, 0), Event.CLOSED)

    now = 10_000.1
    near = [held("just", now - 100, now - 90), held("long", 20, now), held("open", 10, None, State.OPEN)]
    far = [held("over", 30, now - 1), held("later", now + 301, None), held("gone", 40, None, State.MERGED)]
    database = manager.host.database("agent-ip", "alarms", agent_store.MIGRATIONS)
    await database.write(lambda connection: agent_store.put(connection, near + far))
    found = await database.read(partial(agent_store.begun_before, now + WINDOW))
    assert found == [each.incident for each in near]


async def test_filters_search_and_pages(manager):
    await manager.report(*(part(f"ip-{n}", 1000 + n // 3, f"Core_{n}") for n in range(1, 21)))
    await manager.report(part("IP-1", 500, "core%1", state="OPEN", partial=True))
    paged, token = [], ""
    while True:
        page = await manager.ok(f"/v1/incidents?page_size=4&page_token={token}")
        paged += [incident["id"] for incident in page["incidents"]]
        if not (token := page["next_page_token"]):
            break
    assert paged == await ids(manager)
    assert (len(set(paged)), paged[-1]) == (21, "IP-1")
    for query in ("domain=IP", "state=open", "partial=true", "search=E%251+down", "until=1000"):
        assert await ids(manager, query) == ["IP-1"], query
    assert sorted(await ids(manager, "search=core_2")) == ["ip-2", "ip-20"]
    assert await ids(manager, "cause=power_loss") == await ids(manager, "search=%00x") == []


async def test_a_consequence_is_merged_into_its_cause_and_stands_again_without_it(manager):
    await manager.report(part("ip-1", 1010, "x", state="OPEN", origin="optical", source="down(c)"))
    await manager.report(part("optical-1", 1000, "y", state="OPEN", shared=["down(c)"]))
    (whole,) = await manager.incidents()
    assert (whole["id"], whole["domains"], whole["alarm_count"]) == ("optical-1", ["optical", "ip"], 2)
    assert [(i["id"], i["other"]) for i in await manager.incidents("state=merged")] == [("ip-1", "optical-1")]
    await manager.report(part("optical-1", 1000, "y", 2, "RETRACTED", shared=["down(c)"]))
    assert [(i["id"], i["revision"], i["event"]) for i in await manager.incidents()] == [
        ("ip-1", 3, "opened")
    ]


async def test_retention_spares_open_incidents(manager):
    await manager.report(part("ip-1", 1000, "x"), part("ip-2", 1000, "y", state="OPEN"))
    while await manager.database.write(lambda connection: store.expire(connection, time.time() + 1)):
        pass
    assert await ids(manager) == ["ip-2"]
    assert (await manager.request("/v1/incidents/ip-1"))[0] == 404


async def test_migrations_make_the_tables_that_the_code_uses(manager):
    def differences(metadata, connection):
        options = {"include_name": lambda name, kind, _: kind != "table" or not name.endswith("_version")}
        return compare_metadata(
            MigrationContext.configure(connection, opts=options), [metadata, common.METADATA]
        )

    for name, module in (("one", tables), ("other", agent_store)):
        database = manager.host.database(name, name, module.MIGRATIONS)
        assert await database.read(partial(differences, module.METADATA)) == []


async def test_the_webhook_gets_every_revision_in_order_despite_failures_and_a_restart(tmp_path):
    taken, refusals, answers = [], [], [503]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            code = answers.pop() if len(answers) > 1 else answers[0]
            (taken if code == 200 else refusals).append((self.path, self.headers["Idempotency-Key"], body))
            self.send_response(code)
            self.end_headers()

        def log_message(self, *_):
            pass

    async def state():
        return await http.incidents("state=open,merged,retracted"), [key for _, key, _ in taken]

    def delivered(state):
        return sorted(state[1]) == sorted(
            f"{i['id']}/{n + 1}" for i in state[0] for n in range(i["revision"])
        )

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        hook = {"url": f"http://127.0.0.1:{receiver.server_port}/hook?team=noc"}
        config, alarms = write_config(tmp_path, {"timing": QUICK}, webhooks=[hook]), cut()
        try:
            async with together(config) as (_, http):
                await http.send(alarms[:3])
                await http.until(bool)
                await http.send(alarms[3:])
                await http.until(lambda found: [i["alarm_count"] for i in found] == [4] and refusals)
            answers[:] = 200, 500
            async with together(config) as (_, http):
                await eventually(state, delivered)
        finally:
            receiver.shutdown()
    assert {path for path, _, _ in taken} == {"/hook?team=noc"}
    assert causes([body for _, _, body in taken]) >= CUT_CAUSES
    for name in {body["id"] for _, _, body in taken}:
        revisions = [body["revision"] for _, _, body in taken if body["id"] == name]
        assert revisions == sorted(revisions)
