"""The console in Chromium, against `aitia serve`: a long list, a new incident, and a very large one."""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

from msgspec.structs import replace

from aitia.alarms.formats.rows import to_objects
from aitia.alarms.records import Alarm
from aitia.simulation import networks
from aitia.topology import reading
from aitia.topology.model import Topology
from benchmarks.live import cpu, report, served
from tests.console.browsing import DESKTOP, chromium, request

KDL = Path(__file__).resolve().parents[2] / "shared" / "data" / "topologies" / "Kdl.graphml"
PROBES = ("icmp", "snmp", "ssh", "netconf", "gnmi", "ntp", "syslog")
ALARMS = 5000
ANSWERED = "(([page]) => page.responseEnd - page.requestStart)(performance.getEntriesByType('navigation'))"
# Milliseconds from the start of the navigation until the whole page has been read and painted.
SHOWN = """() => new Promise((resolve) => new PerformanceObserver((paints) => resolve(Math.max(
    paints.getEntries()[0].startTime, performance.getEntriesByType("navigation")[0].domInteractive
))).observe({ type: "paint", buffered: true }))"""
APPEARED = """(id) => { window.appeared = new Promise((resolve) => new MutationObserver(
    () => document.getElementById(id) && resolve(Date.now())
).observe(document.body, { childList: true, subtree: true })); }"""


def row(title, server, measure, runs):
    used = cpu(server)
    answers, times = zip(*map(measure, range(runs)), strict=True)
    spent = 1000 * (cpu(server) - used) / runs
    figures = statistics.median(answers), statistics.median(times), max(times), spent
    print(f"| {title} |", *(f"{figure:,.0f} |" for figure in figures), flush=True)


def loading(page, url):
    def measure(_):
        assert page.goto(url).ok
        return page.evaluate(ANSWERED), page.evaluate(SHOWN)

    return measure


def listing(page, count, runs):
    with served() as server:
        for first in range(0, count, 1000):
            report(server, range(first, first + 1000))
        page.goto(f"{server.url}/incidents")
        row("For comparison, a page of one word", server, loading(page, f"{server.url}/livez"), runs)
        for title, query in {
            f"The list, among {count:,} incidents": "",
            "Its last page": f"?page={1e9 + 3000}_west-50",
            "A search that finds only the oldest": "?search=r0-r0",
        }.items():
            row(title, server, loading(page, f"{server.url}/incidents{query}"), runs)

        def appearing(run):
            page.wait_for_timeout(700)
            page.evaluate(APPEARED, f"row-west-{count + run}")
            start = time.time()
            report(server, [count + run])
            return 1000 * (time.time() - start), page.evaluate("appeared") - 1000 * start

        page.goto(f"{server.url}/incidents")
        row("A new incident, from its report to its row", server, appearing, runs)


def blackout():
    """A network whose collector has one neighbour, and the alarms when that neighbour dies."""
    bare = reading.read([KDL]).topology if KDL.exists() else networks.generate(754)
    network = networks.furnish(bare, collectors=False)
    real = [name for name, device in network.devices.items() if device.kind == "device"]
    spur = next(n for n in real if len(network.neighbours[n]) == 1 and network.neighbours[n][0] in real)
    devices = tuple(replace(device, collector=device.name == spur) for device in network.devices.values())
    network = Topology(replace(network.inventory, devices=devices))
    start, (link,) = time.time() - 200, [network.links[name] for name in network.links_at[spur]]
    near, far = (link.a, link.b) if link.a.device == spur else (link.b, link.a)
    alarms = [Alarm(start, near.device, near.port, name, "major") for name in ("LinkDown", "LossOfSignal")]
    alarms.append(Alarm(start, far.device, "", "PowerAlarm", "critical"))
    probes = [(device, probe) for probe in PROBES for device in real if device != spur]
    for number, (device, probe) in enumerate(probes[: ALARMS - len(alarms)]):
        alarms.append(
            Alarm(start + 5 + number / 40, device, "", "DeviceUnreachable", "critical", qualifier=probe)
        )
    return network, alarms


def large(page, runs, pictures):
    network, alarms = blackout()
    with served(network) as server:
        assert request(server, "/v1/alarms", to_objects(alarms))[0] == 200
        while not (found := json.loads(request(server, "/v1/incidents")[2])["incidents"]):
            time.sleep(0.5)
        largest = max(found, key=lambda incident: incident["alarm_count"])
        url = f"{server.url}/incidents/{largest['id']}"
        name = f"{largest['alarm_count']:,} alarms on {len(network.devices)} devices"
        row(f"An incident of {name}, first view since the start", server, loading(page, url), 1)
        page.locator("#evidence .for li").first.wait_for(timeout=120_000)
        weighed = page.evaluate("performance.now()")
        print(f"| Its evidence and next test, in that view | | {weighed:,.0f} | {weighed:,.0f} | |")
        views = {
            "The whole page, later": "",
            "With every device drawn": "?map=all",
            "Its list of alarms": "/alarms",
        }
        for number, (title, rest) in enumerate(views.items()):
            row(title, server, loading(page, url + rest), runs)
            if pictures:
                page.screenshot(path=pictures / f"large-{number}.png", full_page=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=("list", "large"))
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="save the large incident's pages")
    options = parser.parse_args()
    runs = 3 if options.quick else 9
    print("| Milliseconds | Answered | Shown | Shown, slowest | Server CPU |\n|---|--:|--:|--:|--:|")
    with chromium() as browser:
        page = browser.new_page(viewport=DESKTOP)
        if options.only != "large":
            listing(page, 10_000 if options.quick else 100_000, runs)
        if options.only != "list":
            large(page, runs, options.pictures)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
