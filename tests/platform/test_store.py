"""The contract of the store. Every test runs on SQLite and on PostgreSQL."""

import asyncio
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from aitia.errors import AitiaError
from aitia_api.v1.agent_pb2 import Report
from aitia_api.v1.coalition_pb2 import Agent, DiagnoseRequest
from aitia_api.v1.diagnosis_pb2 import Diagnosis
from aitia_services.agent import store as agent_store
from aitia_services.coalition import store as coalition_store
from aitia_services.coalition.store import CoalitionStore, Superseded
from aitia_services.runtime import retention, tables
from aitia_services.runtime.database import BadData, StoreError, execute, execute_each
from aitia_services.runtime.leases import Fenced
from aitia_services.runtime.outbox import Refused
from tests.platform.hosts import bare, column, configure, eventually, run, working


@pytest.fixture
def config(tmp_path, database_url):
    return configure(tmp_path, database_url)


def manager_store(host):
    database = host.database("coalition", "coalition", coalition_store.MIGRATIONS)
    publications = (host.publication(database, kind) for kind in ("diagnoses", "arguments"))
    return database, CoalitionStore(database, *publications)


async def revise(store, case, previous, when=1000, awaited=()):
    diagnosis = Diagnosis(case_id=case, revision=previous.diagnosis.revision + 1 if previous else 1)
    diagnosis.create_time.FromSeconds(when)
    await store.add(previous, DiagnoseRequest(), diagnosis, b"", awaited)
    return await store.latest(case)


async def trim(database, expire, before):
    while await database.write(lambda connection: expire(connection, before)):
        pass


@pytest.mark.parametrize("store", [agent_store, coalition_store])
async def test_migrations_make_the_tables_that_the_code_uses(config, store):
    def differences(connection):
        options = {"include_name": lambda name, kind, _: kind != "table" or not name.endswith("_version")}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, [store.METADATA, tables.METADATA])

    for _ in range(2):
        async with bare(config) as (host, _):
            assert await host.database("one", "service", store.MIGRATIONS).read(differences) == []


async def test_a_newer_database_is_refused(config):
    async with bare(config) as (_, database):
        await database.write(run("UPDATE agent_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer Aitia"):
        async with bare(config) as (_, database):
            await column(database, "SELECT 1")


_STARTER = """
import asyncio, pathlib, sys
from tests.platform.hosts import bare, column

async def main():
    print(flush=True)
    input()
    async with bare(pathlib.Path(sys.argv[1])) as (_, database):
        print(await column(database, "SELECT version_num FROM agent_version"))

asyncio.run(main())
"""


def test_replicas_that_start_together_migrate_once(config, pytestconfig):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": pytestconfig.rootpath}
    replicas = [subprocess.Popen([sys.executable, "-c", _STARTER, config], **pipes) for _ in range(3)]
    for replica in replicas:
        replica.stdout.readline()
    for replica in replicas:
        print(file=replica.stdin, flush=True)
    assert len({replica.communicate()[0] for replica in replicas}) == 1
    assert [replica.returncode for replica in replicas] == [0, 0, 0]


async def test_databases_do_not_see_each_other(config):
    async with bare(config) as (host, _):
        names = ("agent-" + "a" * 62 + "1", "agent-" + "a" * 62 + "2", "agent-A.b-c")
        databases = [host.database(name, "agent", agent_store.MIGRATIONS) for name in names]
        await agent_store.FindingStore(databases[0], "a").add([Report(case_id="c")], 1)
        assert [await column(d, "SELECT case_id FROM reports") for d in databases] == [["c"], [], []]


async def test_writes_share_a_commit_and_a_bad_one_costs_the_others_nothing(config):
    async with bare(config) as (_, database):
        await database.write(run("CREATE TABLE t (n INTEGER PRIMARY KEY)"))
        commits = []
        sa.event.listen(database._engine, "commit", commits.append)

        def insert(numbers):
            writes = (database.write(run(f"INSERT INTO t VALUES ({n})")) for n in numbers)
            return asyncio.gather(*writes, return_exceptions=True)

        assert await insert(range(50)) == [1] * 50 and len(commits) == 1
        assert [type(outcome) for outcome in await insert([50, 0, 51])] == [int, BadData, int]
        assert await column(database, "SELECT count(*) FROM t") == [52]


async def test_a_statement_that_is_built_once_keeps_its_own_values_and_its_errors(config):
    offsets = tables.OFFSETS
    add = offsets.insert().values(topic="t", next=sa.bindparam("n") + 10)
    later = sa.select(offsets.c.next).where(offsets.c.topic == "t", offsets.c.partition > sa.bindparam("p"))
    async with bare(config) as (_, database):
        for numbers in ([], [1], [2, 3]):
            rows = [{"partition": n, "n": n} for n in numbers]
            await database.write(partial(execute_each, statement=add, rows=rows))
        assert sorted(map(tuple, await database.look_up(later, {"p": 1}))) == [(12,), (13,)]
        with pytest.raises(BadData):
            await database.write(lambda connection: execute(connection, add, {"partition": 1, "n": 0}))


async def test_a_slower_manager_cannot_replace_a_newer_outcome(config):
    async with bare(config) as (one, _), bare(config) as (other, _):
        fast, slow = manager_store(one)[1], manager_store(other)[1]
        first = await revise(fast, "c", None)
        with pytest.raises(Superseded):
            await revise(slow, "c", None)
        await fast.confirm(first, 1001)
        with pytest.raises(Superseded):
            await revise(slow, "c", first)
        confirmed = await slow.latest("c")
        await revise(fast, "c", confirmed)
        with pytest.raises(Superseded):
            await slow.confirm(confirmed, 1002)
        assert [(d.sequence, d.revision) for d in await slow.after(0)] == [(1, 1), (2, 2)]


async def test_an_agent_that_has_moved_is_not_removed_by_its_predecessor(config):
    async with bare(config) as (host, _):
        store = manager_store(host)[1]
        for address in ("old:1", "new:1"):
            await store.put_agent(Agent(name="a", address=address))
        await store.remove_agent("a", "old:1")
        assert (await store.agents())["a"].address == "new:1"
        await store.remove_agent("a")
        assert await store.agents() == {}


async def test_retention_drops_old_cases_whole_and_keeps_live_ones_whole(config, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 1)
    async with bare(config) as (host, own):
        database, store = manager_store(host)
        await revise(store, "old", await revise(store, "old", None), awaited=["a"])
        await revise(store, "live", await revise(store, "live", None), 3000, ["a"])
        await store.confirm(await revise(store, "confirmed", None), 3000)
        await trim(database, store.expire, 2000)
        assert [d.case_id for d in await store.after(0)] == ["live", "live", "confirmed"]
        assert await store.missed_by("a") == ["live"]

        findings = agent_store.FindingStore(own, "radio")
        for case, when in (("old", 1), ("old", 2), ("live", 1), ("live", 3000)):
            await findings.add([Report(case_id=case)], when)
        await trim(own, findings.expire, 2000)
        assert await column(own, "SELECT case_id FROM reports") == ["live", "live"]


async def test_retention_runs_by_itself(tmp_path, database_url):
    async with bare(configure(tmp_path, database_url, retention_days=1)) as (host, database):
        findings = agent_store.FindingStore(database, "radio")
        for case, hours in (("old", 25), ("new", 23)):
            await findings.add([Report(case_id=case)], time.time() - hours * 3600)
        host.retain(database, findings.expire)

        async def trimmed():
            return await column(database, "SELECT case_id FROM reports") == ["new"]

        async with working(host):
            await eventually(trimmed)


async def test_a_lease_has_one_owner_and_shuts_out_the_last(config):
    owners = []

    async def own(tenure):
        owners.append(tenure)
        await asyncio.Event().wait()

    async with bare(config, "one:1") as (one, first), bare(config, "other:1") as (other, second):
        leases = one.lease(first, "x"), other.lease(second, "x")
        one.jobs.append(lambda: leases[0].run(own))
        other.jobs.append(lambda: leases[1].run(own))
        async with AsyncExitStack() as later:
            async with working(one):
                await eventually(lambda: owners)
                await later.enter_async_context(working(other))
                await asyncio.sleep(1.5)  # longer than the lease, which is renewed
                assert len(owners) == 1 and await leases[1].holder() == "one:1"
            await eventually(lambda: len(owners) == 2)
            with pytest.raises(Fenced):
                await first.write(owners[0].check)
            await second.write(owners[1].check)


async def test_an_owner_that_overslept_is_fenced_and_stands_by(config):
    events = []

    async def own(tenure):
        events.append("owns")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("dropped")

    async def standing_by():
        events.append("stands by")

    async with bare(config) as (host, database):
        host.jobs.append(lambda: host.lease(database, "x").run(own, standing_by))
        async with working(host):
            await eventually(lambda: events)
            await database.write(run("UPDATE leases SET token = token + 1, expires = expires + 100"))
            await eventually(lambda: len(events) > 2)
    assert events[:3] == ["owns", "dropped", "stands by"]


class Destination:
    def __init__(self):
        self.got = []
        self.failures = {}

    async def send(self, message):
        await asyncio.sleep(0)
        if failure := self.failures.get(message.key):
            raise failure
        self.got.append((message.key, int(message.payload)))

    def of(self, key):
        return [number for name, number in self.got if name == key]


def add(host, database, *messages):
    def work(connection):
        for key, number in messages:
            host.outbox(database).add(connection, "hook", key, b"%d" % number)

    return database.write(work)


async def test_the_outbox_keeps_only_what_is_committed_and_has_a_route(config):
    async with bare(config) as (host, database):
        await add(host, database, ("a", 1))
        host.outbox(database).route("hook", Destination().send)
        with pytest.raises(TypeError):
            await add(host, database, ("b", 2), ("c", None))
        await add(host, database, ("d", 3))
        assert await column(database, "SELECT key FROM outbox") == ["d"]


async def test_replicas_publish_everything_in_order_through_an_outage(config, caplog):
    destination = Destination()
    destination.failures["k3"] = AitiaError("the hook is down")
    async with bare(config) as one, bare(config) as other:
        for host, database in (one, other):
            host.outbox(database).route("hook", destination.send)
        async with working(one[0]), working(other[0]):
            for number in range(60):
                await add(*(one, other)[number // 7 % 2], (f"k{number % 5}", number))
            await eventually(lambda: "the hook is down" in caplog.text)
            assert not one[0].readiness.problems and not other[0].readiness.problems
            destination.failures.clear()
            await eventually(lambda: len(destination.got) >= 60)
    assert [destination.of(f"k{k}") for k in range(5)] == [list(range(k, 60, 5)) for k in range(5)]


async def test_a_refused_message_holds_back_only_its_own_key(config):
    destination = Destination()
    destination.failures["a"] = Refused("too large")
    async with bare(config) as (host, database):
        host.outbox(database).route("hook", destination.send)
        await add(host, database, *(("a", n) for n in range(600)), ("b", 1))
        async with working(host):
            await eventually(lambda: destination.got)
            assert destination.got == [("b", 1)]
            destination.failures.clear()
            await eventually(lambda: len(destination.got) == 601)
    assert destination.of("a") == list(range(600))


async def test_a_backlog_in_the_outbox_slows_neither_a_batch_nor_the_event_loop(tmp_path):
    steps, loop = Counter(), threading.get_ident()  # thousands of SQLite's instructions

    def count(connection, *_):
        connection.set_progress_handler(lambda: steps.update([threading.get_ident() == loop]), 1000)

    async with bare(configure(tmp_path)) as (host, database):
        host.outbox(database).route("hook", Destination().send)
        publisher = host.outbox(database)._publishers["hook"]
        await add(host, database, *(("a", n) for n in range(5000)))
        sa.event.listen(database._engine, "checkout", count)
        assert len(await publisher._due(1)) == 1
        assert steps.total() <= 1
        await database.write(run("UPDATE outbox SET held_until = 1e12 WHERE id = 1"))
        assert not await publisher._due(1)
        assert steps[True] <= 1 < steps[False]


async def test_the_outbox_is_flushed_on_the_way_out_and_outlives_retention(config):
    destination = Destination()
    async with bare(config) as (host, database):
        host.outbox(database).route("hook", destination.send)
        await add(host, database, ("a", 1))
        await trim(database, host.outbox(database).expire, time.time() + 100)
    assert destination.got == [("a", 1)]


@pytest.mark.parametrize("sibling", [AitiaError("standing by"), KeyError("a bug")])
async def test_a_lost_lease_outweighs_the_refusals_that_follow_from_it_but_no_bug(tmp_path, sibling):
    tenures = []

    async def fail(error):
        raise error

    async def work(tenure):
        tenures.append(tenure)
        if len(tenures) > 1:
            raise EOFError
        async with asyncio.TaskGroup() as tasks:
            for error in (Fenced("taken over"), sibling):
                tasks.create_task(fail(error))

    async with bare(configure(tmp_path)) as (host, database):
        with pytest.raises(EOFError if isinstance(sibling, AitiaError) else ExceptionGroup):
            await host.lease(database, "work").run(work)
