"""Every feature through every interface, at a usual size and at ten times that, beside its floor.

The floor is the library call plus the transport: the same calls and bytes to a server that only commits what
Aitia must commit, or for a command, a Python that starts numba. Times are CPU time of client and server.
"""

import argparse
import ctypes
import gc
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.interfaces_transports import Bare, Site, cpu
from benchmarks.jobs import JOBS
from tests.infrastructure import Kafka, Unavailable

INTERFACES = {
    **{"load": "library", "cli": "CLI", "remote": "CLI --server"},
    **{"grpc": "gRPC", "http": "HTTP", "kafka": "Kafka", "console": "console"},
}
AITIA = "from aitia_services.cli.main import main; main()"
NUMBA = "import numba.core.registry as r; r.cpu_target.target_context.refresh()"  # as any kernel's first use
REPORT = "import atexit, os; atexit.register(lambda: os.write(2, open('/proc/self/status', 'rb').read()))"


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0  # by which the peak of resident memory passed what was there before


def megabytes(status, field="VmHWM"):
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


def own_cpu():
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + ended.ru_utime + ended.ru_stime


def measure(work, server=None, settles=True):
    """The memory is the server's, if there is one."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    process = Path(f"/proc/{server.pid if server else 'self'}")
    (process / "clear_refs").write_text("5")  # forgets the peak
    resident = megabytes((process / "status").read_text(), "VmRSS")
    served, start = cpu(server.pid) if server else 0, own_cpu()
    work()
    seconds = own_cpu() - start
    if server:
        if settles:
            server.settle()
        seconds += cpu(server.pid) - served
    return Cost(seconds, max(megabytes((process / "status").read_text()) - resident, 0))


def python(code, arguments=()):
    """The CPU time and the whole peak memory of a process."""
    start, command = own_cpu(), [sys.executable, "-c", f"{REPORT}; {code}", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    assert not done.returncode, done.stderr
    return Cost(own_cpu() - start, megabytes(done.stderr))


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self._root = self.enter_context(tempfile.TemporaryDirectory())
        self.start = min(python(NUMBA) for _ in range(3)).seconds
        self.bare, self.broker = self.enter_context(Bare(self.folder())), cache(self._broker)

    def _broker(self):
        try:
            return self.enter_context(Kafka())
        except Unavailable as reason:
            print(f"No rows for Kafka: {reason}", file=sys.stderr)

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self._root))

    def rows(self, kind, interfaces, scales):
        """The first job of each interface warms it up, and is not shown."""
        jobs = [kind(self.folder(), scale, seed) for seed, scale in enumerate([1, *scales], 1)]
        library = [(measure(job.load), measure(job.call)) for job in jobs][1:]
        whole = [Cost(a.seconds + b.seconds, a.megabytes + b.megabytes) for a, b in library]
        for interface in interfaces:
            if interface == "load":
                results = [(cost, None) for cost in whole]
            elif interface == "cli":
                costs = [python(AITIA, job.cli()) for job in jobs[1:]]
                results = [(cost, self.start + own.seconds) for cost, own in zip(costs, whole, strict=True)]
            else:
                served = zip(self._served(interface, jobs), library, strict=True)
                results = [(cost, carried + call.seconds) for (cost, carried), (_, call) in served]
            yield INTERFACES[interface], results

    def _served(self, interface, jobs):
        """For each job but the first, its cost and the seconds of its transport."""
        broker = self.broker() if interface == "kafka" else None
        for turn in [[job] for job in jobs[1:]] if jobs[0].fresh else [jobs]:
            with Site(self.folder(), turn[0].config, broker) as site:
                for job in turn:
                    result = self._serve(interface, job, site)
                    if job is not jobs[0]:
                        yield result

    def _serve(self, interface, job, site):
        job.prepare(site)
        site.settle()
        site.traffic = []
        if interface == "remote":
            cost = measure(partial(python, AITIA, job.remote(site)), site, job.settles)
            site.traffic = [("grpc", 100 * items, 100 * items) for items in job.remote_calls()]
        else:
            cost = measure(partial(getattr(job, interface), site), site, job.settles)
        carried = measure(partial(self.bare.repeat, site, job.durable), self.bare)
        return cost, carried.seconds + self.start * (interface == "remote")


def cells(results):
    for cost, floor in results:
        yield f"{1e3 * cost.seconds:,.0f}"
        yield f"{cost.seconds / floor:.1f}x" if floor else ""
    (usual, _), (large, _) = results[0], results[-1]
    yield f"{large.seconds / usual.seconds:.1f}x"
    yield f"{usual.megabytes:,.0f} to {large.megabytes:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the usual size, and no Kafka")
    parser.add_argument("--only", default="", metavar="NAME", help="a pattern, such as 'ingest http' or cli")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # as the command does
    scales = [1] if options.quick else [1, 10]
    head = [
        "Feature",
        "Usual size",
        "Interface",
        "CPU ms",
        "To floor",
        "At 10x: CPU ms",
        "To floor",
        "Growth",
        "MB",
    ]
    width = 5 if options.quick else len(head)
    print("|", " | ".join(head[:width]), f"|\n{'|---' * 3}{'|--:' * (width - 3)}|")
    with Bench() as bench:
        for kind in JOBS:
            offered = [
                name for name in INTERFACES if hasattr(kind, name) and (name != "load" or kind.library)
            ]
            chosen = [
                name for name in offered if re.search(options.only, f"{kind.name} {INTERFACES[name]}", re.I)
            ]
            if "kafka" in chosen and (options.quick or not bench.broker()):
                chosen.remove("kafka")
            for interface, results in bench.rows(kind, chosen, scales) if chosen else ():
                row = [kind.name, f"{kind.usual:,} {kind.unit}", interface, *cells(results)]
                print("|", " | ".join(row[:width]), "|", flush=True)
        print(f"\nPython and numba start in {bench.start:.2f} s. Load average: {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
