"""Accuracy on simulated faults in Topology Zoo networks: python -m benchmarks.incidents [--quick]"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from aitia.alarms.records import Batch
from aitia.incidents.replay import Replay
from aitia.simulation.feed import Feed, Profile
from aitia.simulation.networks import blur, furnish
from aitia.simulation.scoring import Claim, Score, score
from aitia.topology.model import Topology
from aitia.topology.reading import read
from benchmarks.incidents_baselines import SetCover, episodes, rule_claims

ZOO = Path(__file__).resolve().parents[2] / "shared" / "data" / "topologies"
NETWORKS = ("Geant2012", "Garr201201", "TataNld", "Cogentco")
NOISY = Profile()
DRAWS = 3  # of each network in the first row, whose gaps are small


class Row(NamedTuple):
    profile: Profile = NOISY
    unknown: float = 0.2  # the share of ducts that the inventory lacks
    wrong: float = 0  # the share of it that is wrong
    marked: bool = True  # whether it marks the collectors


ROWS = {
    "Noisy, 0 to 3 faults": Row(),
    "Noisy, 1 fault": Row(replace(NOISY, faults=(1, 1))),
    "Clean, 1 fault": Row(replace(NOISY, faults=(1, 1), loss=0, spurious=0, lacking=0), unknown=0),
    "Harsh: 35% lost, 10 spurious": Row(replace(NOISY, loss=0.35, spurious=10)),
    "Burst loss, skew, chronic alarms": Row(replace(NOISY, burst_loss=0.1, skew=60, chronic=10)),
    "20% of the inventory wrong": Row(wrong=0.2),
    "10% unmodelled faults": Row(replace(NOISY, unmodelled=0.1)),
    "Overlapping, every 10 min": Row(replace(NOISY, overlap=True, spacing=600)),
    "In band, no collector marked": Row(marked=False),
}


def claims(topology, run, central):
    return claims_of(Replay(topology, central=central).run(Batch(run.alarms)))


def claims_of(incidents):
    for incident in incidents:
        ranked = [(cause.cause, cause.resource) for cause in incident.causes]
        yield Claim(incident.start, ranked, incident.causes[0].probability)


def measure(name, row, count, seed):
    """The scores of three agents, one central agent, set cover and rules."""
    network = furnish(read([ZOO / f"{name}.graphml"]).topology, 3, seed)
    inventory = blur(network, row.unknown, row.wrong, seed)
    if not row.marked:
        devices = tuple(structs.replace(device, collector=False) for device in inventory.devices.values())
        inventory = Topology(structs.replace(inventory.inventory, devices=devices))
    feed, cover = Feed(network, row.profile, seed), SetCover(inventory)
    faults, starts = feed.draw(100)
    cover.tune(feed.play(faults, starts), starts)
    faults, starts = feed.draw(count)
    run = feed.play(faults, starts)
    cases = episodes(run, starts, 200)
    methods = claims(inventory, run, False), claims(inventory, run, True)
    return [score(run, found) for found in (*methods, cover.claims(cases), rule_claims(inventory, cases))]


def quiet_day(name, seed):
    """Incidents with a cause, and unexplained ones, on a first day of 72 spurious alarms and no fault."""
    network = furnish(read([ZOO / f"{name}.graphml"]).topology, 3, seed)
    feed = Feed(network, replace(NOISY, faults=(0, 0)), seed)
    causes = [claim.ranked[0][0] for claim in claims(network, feed.play(*feed.draw(24)), False)]
    return len(causes) - causes.count("unexplained"), causes.count("unexplained")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--full", action="store_true", help="every network in every row")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows with this in their title")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=100, help="for each network and row")
    options = parser.parse_args()
    networks = NETWORKS[:1] if options.quick else NETWORKS
    count = 30 if options.quick else options.episodes
    days = [quiet_day(name, options.seed + at) for at, name in enumerate(networks)]
    false, unexplained = (sum(counts) / len(days) for counts in zip(*days, strict=True))
    print(f"A quiet day: {false:.1f} false incidents and {unexplained:.1f} unexplained ones.\n", flush=True)
    print("| Feed | Faults | Three agents | Central | Set cover | Rules | Top 3 | Calibration error |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for number, (title, row) in enumerate(list(ROWS.items())[: 2 if options.quick else None]):
        if options.only not in title:
            continue
        names = networks if options.full or number == 0 else networks[::2]
        draws = 1 if options.quick or number else DRAWS
        runs = [
            measure(name, row, count, options.seed + 10 * draw + at)
            for draw in range(draws)
            for at, name in enumerate(names)
        ]
        totals = [sum(scores, Score()) for scores in zip(*runs, strict=True)]
        f1s = " | ".join(f"{total.f1:.3f}" for total in totals)
        ours = totals[0]
        print(
            f"| {title} | {ours.faults} | {f1s} | {ours.top_three:.3f} | {ours.calibration_error:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
