"""Simulated alarms through `aitia serve`: durable ingest, a storm, and the list of incidents."""

import argparse
import asyncio
import http.client
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path

import grpc
import msgspec
import sqlalchemy as sa

from aitia.alarms.times import iso
from aitia.simulation import networks
from aitia.simulation.feed import Feed, Profile
from aitia.topology import reading
from aitia_api.v1 import incident_pb2 as pb
from aitia_api.v1.incident_pb2_grpc import ConveningServiceStub, IncidentServiceStub
from aitia_services.runtime.database import Database
from aitia_services.runtime.engines import sqlite_engine
from aitia_services.runtime.incident_wire import stamp
from benchmarks.startup import cpu_seconds
from tests.services.site import Server

BATCH = 100
SENDERS = 4
FIELDS = ("time", "device", "component", "alarm", "severity", "state")


@contextmanager
def served(network=None):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--data-dir", f"{folder}/data", "--log-level", "info"]
        if network:
            reading.write(network, f"{folder}/network.json")
            options += ["--topology", f"{folder}/network.json"]
        with Server(*options) as server:
            server.folder = Path(folder)
            yield server.listening().ready()


def connection(server):
    return closing(http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=300))


def exchange(link, path, body=None):
    link.request("POST" if body else "GET", path, body)
    response = link.getresponse()
    content = response.read()
    assert response.status == 200, content
    return content


def cpu(server):
    return cpu_seconds(server.process.pid)


def peak_mb(server):
    return (
        int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    )


def raises(network, faults):
    feed = Feed(network, Profile(faults=(faults, faults), loss=0.05, duplicates=0))
    drawn, starts = feed.draw(1)
    run = feed.play([fault._replace(end=fault.start + 900) for fault in drawn], starts)
    return [alarm for alarm in run.alarms if alarm.state == "raise"]


def body(records, when):
    rows = [(iso(when), a.device, a.component, a.name, a.severity, state) for a, state in records]
    return msgspec.json.encode([dict(zip(FIELDS, row, strict=True)) for row in rows])


async def commit_bare(path, bodies, senders):
    """Each batch decoded and stored as rows by the service's own store, with the same durability."""
    table = sa.Table("alarms", sa.MetaData(), *(sa.Column(name, sa.Text) for name in FIELDS))
    engine, statement, waiting = sqlite_engine(path), table.insert(), iter(bodies)
    database = Database(engine, "bare")
    await database.write(table.metadata.create_all)

    async def send():
        for rows in map(msgspec.json.decode, waiting):
            await database.write(lambda connection, rows=rows: connection.execute(statement, rows).close())

    start, used = time.monotonic(), time.process_time()
    await asyncio.gather(*(send() for _ in range(senders)))
    spent = time.monotonic() - start, time.process_time() - used
    await database.close()
    engine.dispose()
    return spent


def post_all(server, bodies, senders):
    waiting = iter(bodies)

    def send(_):
        with connection(server) as link:
            for each in waiting:
                exchange(link, "/v1/alarms", each)

    start, used = time.monotonic(), cpu(server)
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(send, range(senders)))
    return time.monotonic() - start, cpu(server) - used


def ingest(devices, senders, blocks):
    """The alarms of a hundred faults keep raising and clearing. The two sides take turns."""
    network = networks.furnish(networks.generate(devices))
    signs = raises(network, 100)
    stream = cycle([(alarm, state) for state in ("raise", "clear") for alarm in signs])
    bare, ours = [], []
    with served(network) as server:
        for _ in range(blocks):
            now = time.time()
            bodies = [body(islice(stream, BATCH), now + n / 1000) for n in range(200)]
            bare.append(asyncio.run(commit_bare(server.folder / "bare.db", bodies, senders)))
            ours.append(post_all(server, bodies, senders))
        with connection(server) as link:
            assert json.loads(exchange(link, "/v1/incidents"))["incidents"]
    (bare_wall, bare_cpu), (wall, used) = (map(sum, zip(*side, strict=True)) for side in (bare, ours))
    count = blocks * 200 * BATCH
    rates = f"{count / bare_wall:,.0f} | {count / wall:,.0f} | {bare_wall / wall:.2f}"
    return f"| {senders} | {rates} | {1e6 * bare_cpu / count:.0f} | {1e6 * used / count:.0f} |"


def storm(devices, domains):
    network = networks.furnish(networks.generate(devices), domains)
    alarms = raises(network, devices // 4)[:devices]
    with (
        served(network) as server,
        connection(server) as link,
        grpc.insecure_channel(server.address) as channel,
    ):
        payload = body([(alarm, "raise") for alarm in alarms], time.time())
        watch = IncidentServiceStub(channel).WatchIncidents(
            pb.WatchIncidentsRequest(after_sequence=0), timeout=300
        )
        start, used = time.monotonic(), cpu(server)
        exchange(link, "/v1/alarms", payload)
        acknowledged = time.monotonic() - start
        next(watch)
        first, first_cpu = time.monotonic() - start, cpu(server) - used
        times = f"{acknowledged:.1f} s | {first:.1f} s | {first_cpu:.1f} s"
        return f"| {domains} | {len(alarms):,} | {times} | {peak_mb(server):.0f} MB |"


def report(server, numbers):
    """Closed incidents of the domain `west`, a minute apart, straight to the manager."""
    incidents = [
        pb.Incident(
            id=f"west-{n}",
            revision=1,
            state=pb.INCIDENT_STATE_CLOSED,
            start_time=stamp(1e9 + 60 * n),
            domains=["west"],
            causes=[pb.IncidentCause(cause="link_failure", resource=f"r{n}-r{n + k}") for k in range(5)],
        )
        for n in numbers
    ]
    with grpc.insecure_channel(server.address) as channel:
        stub = ConveningServiceStub(channel)
        stub.ReportIncidents(pb.ReportIncidentsRequest(agent="west", incidents=incidents))


def listing(count):
    with served() as server, grpc.insecure_channel(server.address) as channel:
        for first in range(0, count, 1000):
            report(server, range(first, first + 1000))
        for title, options in {
            "The first page": {},
            "The last page": {"page_token": f"{1e9 + 3000}_west-50"},
            "A search that finds only the oldest": {"search": "r0-r0"},
            "A filter that finds nothing": {"domain": "east", "states": [pb.INCIDENT_STATE_OPEN]},
        }.items():
            times = []
            for _ in range(9):
                start = time.monotonic()
                IncidentServiceStub(channel).ListIncidents(pb.ListIncidentsRequest(**options))
                times.append(time.monotonic() - start)
            yield f"| {title} | {1000 * statistics.median(times):.0f} ms |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=("ingest", "storm", "list"))
    options = parser.parse_args()
    devices, incidents = (1000, 10_000) if options.quick else (10_000, 100_000)
    if options.only in (None, "ingest"):
        print("| Senders | Bare, alarms/s | Aitia, alarms/s | Ratio | Bare, CPU µs | Aitia, CPU µs |")
        print("|--:|--:|--:|--:|--:|--:|")
        for senders in (1, SENDERS):
            print(ingest(devices // 5, senders, 3 if options.quick else 6), flush=True)
    if options.only in (None, "storm"):
        print("\n| Domains | Alarms | Acknowledged | First answer | Its CPU time | Peak memory |")
        print("|--:|--:|--:|--:|--:|--:|")
        for domains in (1, 3):
            print(storm(devices, domains), flush=True)
    if options.only in (None, "list"):
        print(f"\n| Among {incidents:,} incidents | Median |\n|---|--:|", *listing(incidents), sep="\n")


if __name__ == "__main__":
    main()
