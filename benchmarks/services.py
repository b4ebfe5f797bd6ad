"""A diagnosis by three agent processes and a manager, against the bare gRPC calls and commits that it needs.

The floor is four more processes that make the same calls in the same order, with opaque bytes of the same
length, and commit through `sqlite3` with the same durability. They decode, read and compute nothing.
"""

import argparse
import asyncio
import csv
import multiprocessing
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import uvloop

from aitia_api.channels import connect
from aitia_api.client import Client
from aitia_api.v1.agent_pb2 import Report, ReportFindingsRequest
from aitia_api.v1.argumentation_pb2 import ACT_PASS
from aitia_api.v1.coalition_pb2 import DiagnoseRequest
from tests.services.site import Server

MICROWAVE = Path(__file__).resolve().parents[2] / "shared" / "data" / "cases" / "microwave" / "microwave.csv"
AGENTS = ("a", "b", "c")
BLOCK = 50  # the two sides take turns in blocks of this many cases, so both meet the same load


def prepare(folder, share):
    """Learn three models and write their configuration. Returns it, and each case's readings by agent."""
    with MICROWAVE.open() as stream:
        rows = list(csv.DictReader(stream))
    alarms = [name for name in rows[0] if name != "label"]
    columns = {agent: alarms[i :: len(AGENTS)] for i, agent in enumerate(AGENTS)}
    lines = ["agents:"]
    for i, agent in enumerate(AGENTS):
        # Private agents learn their own columns from all rows; sharing ones, all columns from their rows.
        known, past = (alarms, rows[i :: len(AGENTS)]) if share == "evidence" else (columns[agent], rows)
        with (folder / "past.csv").open("w", newline="") as stream:
            writer = csv.DictWriter(stream, [*known, "label"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(past)
        learn = ["learn", folder / "past.csv", "--cause", "label", "--out", folder / f"{agent}.aitia"]
        subprocess.run([sys.executable, "-m", "aitia_services", *learn], check=True, capture_output=True)
        lines.append(f"  {agent}: {{model: {agent}.aitia, observes: {columns[agent]}, share: {share}}}")
    (folder / "agents.yaml").write_text("\n".join(lines))
    return folder / "agents.yaml", [
        {a: {name: row[name] for name in columns[a]} for a in AGENTS} for row in rows
    ]


def bare_server(path, agents, rounds, stored, pipe):
    """A manager if it has `agents`, else an agent. `rounds` has the bytes sent and returned in each."""
    database = sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (body BLOB)")

    async def commit(request, context):
        with database:
            database.execute("INSERT INTO log VALUES (?)", [request])
        return b""

    async def argue(request, context):
        return bytes(rounds[request[0]][1])

    async def run():
        stubs = [connect(address).unary_unary("/Bare/argue") for address in agents]

        async def diagnose(request, context):
            for number, (sent, _) in enumerate(rounds):
                await asyncio.gather(*(call(bytes([number]) + bytes(sent), timeout=5) for call in stubs))
            await commit(bytes(stored), context)
            return bytes(100)

        server = grpc.aio.server()
        handlers = {f.__name__: grpc.unary_unary_rpc_method_handler(f) for f in (commit, argue, diagnose)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", handlers)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        pipe.send(f"127.0.0.1:{port}")
        await server.wait_for_termination()

    uvloop.run(run())


def start_bare(stack, path, agents, rounds, stored):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=bare_server, args=(path, agents, rounds, stored, theirs))
    process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    return process.pid, ours.recv()


def calls(diagnosis):
    """By round, the replies that took a call. An agent that rests passes without one."""
    rounds, resting = {}, set()
    for reply in (entry.reply for entry in diagnosis.transcript):
        if reply.act != ACT_PASS or reply.agent not in resting:
            rounds.setdefault(reply.round, []).append(reply)
        if reply.rests:
            resting.add(reply.agent)
    return rounds


def traffic(diagnosis):
    """Per round of calls, the mean bytes to and from an agent, without the statements that it is told."""
    shared = sum(len(name) + len(value) + 6 for name, value in diagnosis.evidence.items())
    return [
        (60 + shared * (number > 1), sum(reply.ByteSize() for reply in replies) // len(replies))
        for number, replies in calls(diagnosis).items()
    ]


def cpu_seconds(pids):
    tasks = (task for pid in [os.getpid(), *pids] for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def peak_megabytes(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


class Meter:
    def __init__(self):
        self.cpu, self.walls = [], []

    async def block(self, step, cases, pids):
        before = cpu_seconds(pids)
        for case in cases:
            start = time.perf_counter()
            await step(case)
            self.walls.append(time.perf_counter() - start)
        self.cpu.append((cpu_seconds(pids) - before) / len(cases))

    def milliseconds(self):
        return 1e3 * statistics.median(self.cpu), 1e3 * statistics.median(self.walls)


async def compare(stack, folder, manager, agents, cases):
    """Meters by step and side."""
    async with Client(manager.address) as client:
        stubs = {agent: client.domain(server.address) for agent, server in agents.items()}
        requests = [
            [
                ReportFindingsRequest(agent=a, reports=[Report(case_id=str(i), readings=case[a])], hold=True)
                for a in AGENTS
            ]
            for i, case in enumerate(cases)
        ]

        async def report(i):
            await asyncio.gather(*(stubs[r.agent].ReportFindings(r, timeout=10) for r in requests[i]))

        async def diagnose(i):
            response = await client.coalition.Diagnose(DiagnoseRequest(case_id=str(i)), timeout=10)
            if response.diagnosis.partial:
                raise RuntimeError(f"case {i} is partial")

        await report(0)
        sample = await client.diagnose("0")
        shape = traffic(sample), sample.ByteSize()
        bare = [start_bare(stack, folder / f"bare-{agent}.db", [], *shape) for agent in AGENTS]
        bare.append(start_bare(stack, folder / "bare.db", [address for _, address in bare], *shape))
        *commits, opening = [connect(address) for _, address in bare]
        commits = [channel.unary_unary("/Bare/commit") for channel in commits]
        opening, findings = opening.unary_unary("/Bare/diagnose"), bytes(requests[0][0].ByteSize())
        real_pids, bare_pids = [s.process.pid for s in (manager, *agents.values())], [pid for pid, _ in bare]
        steps = {
            ("report", "real"): (report, real_pids),
            ("diagnose", "real"): (diagnose, real_pids),
            ("report", "bare"): (
                lambda _: asyncio.gather(*(call(findings, timeout=10) for call in commits)),
                bare_pids,
            ),
            ("diagnose", "bare"): (lambda _: opening(b"", timeout=10), bare_pids),
        }
        meters = {key: Meter() for key in steps}
        for first in range(1, len(cases), BLOCK):
            for key, (step, pids) in steps.items():
                await meters[key].block(step, range(first, min(first + BLOCK, len(cases))), pids)
        return meters, len(shape[0])


def measure(share, count):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config, cases = prepare(folder, share)
        common = ["--config", config, "--data-dir", folder]
        manager = stack.enter_context(Server("coalition", *common)).listening()
        joining = ["--coalition", manager.address, *common]
        agents = {
            a: stack.enter_context(Server("agent", "--agent", a, *joining)).listening().ready()
            for a in AGENTS
        }
        meters, rounds = uvloop.run(compare(stack, folder, manager, agents, cases[:count]))
        memory = max(peak_megabytes(server.process.pid) for server in agents.values())
    for step, label in (
        ("diagnose", f"diagnose ({rounds * len(AGENTS)} calls to agents)"),
        ("report", "report to 3 agents"),
    ):
        (cpu, wall), (floor_cpu, floor_wall) = (
            meters[step, side].milliseconds() for side in ("real", "bare")
        )
        print(
            f"| {share} | {label} | {cpu:.2f} | {floor_cpu:.2f} | {cpu / floor_cpu:.2f}x "
            f"| {wall:.2f} | {floor_wall:.2f} | {wall / floor_wall:.2f}x | {memory:.0f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="300 cases instead of all 1,669")
    count = 301 if parser.parse_args().quick else None
    print("| Agents share | Step | CPU ms | Floor | Ratio | Latency ms | Floor | Ratio | Largest agent, MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for share in ("likelihoods", "evidence"):
        measure(share, count)


if __name__ == "__main__":
    main()
