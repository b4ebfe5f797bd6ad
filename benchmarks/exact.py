"""All marginals on the bnlearn networks, against the faster of pyAgrum's two exact engines, on one thread.

Each case is sampled from the network and observes its own random variables, so no plan is ever reused.
Both sides are timed from named findings to an array of numbers for every variable.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from pathlib import Path

import numpy as np
import pyagrum

import aitia
from aitia.models.sampling import sample

NETWORKS = Path(__file__).resolve().parents[2] / "shared" / "data" / "networks" / "bnlearn"
PEER_ENGINES = ("LazyPropagation", "ShaferShenoyInference")
PEER_MEMORY = 8 * 2**30
BATCH = 1024


def draw_cases(network, leaves_only, count, rng):
    parents = {parent.name for factor in network.factors for parent in factor.parents}
    pool = [i for i, v in enumerate(network.variables) if not (leaves_only and v.name in parents)]
    return [
        {
            network.variables[i].name: network.variables[i].states[row[i]]
            for i in rng.choice(pool, max(1, round(0.2 * len(pool))), replace=False)
        }
        for row in sample(network, count, rng)
    ]


def to_pyagrum(network):
    peer = pyagrum.BayesNet()
    for variable in network.variables:
        peer.add(pyagrum.LabelizedVariable(variable.name, "", list(variable.states)))
    for factor in network.factors:
        for parent in reversed(factor.parents):
            peer.addArc(parent.name, factor.child.name)
        peer.cpt(factor.child.name).fillWith(factor.values.ravel().tolist())
    return peer


def ask_peer(engine, peer, case):
    engine.setEvidence(case)
    engine.makeInference()
    return [engine.posterior(node) for node in peer.nodes()]


def _time_peer(network, name, cases, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))
    peer = to_pyagrum(network)
    engine = getattr(pyagrum, name)(peer)
    engine.setNumberOfThreads(1)
    times = []
    for case in cases:
        start = time.process_time()
        try:
            marginals = ask_peer(engine, peer, case)
        except Exception:  # how pyAgrum reports std::bad_alloc
            return
        times.append(time.process_time() - start)
    pipe.send((statistics.fmean(times), np.concatenate([table.toarray() for table in marginals])))


def time_peer(network, cases, limit):
    """The better mean time and its answer to the last case; None if both run out of time or memory."""
    results = []
    for name in PEER_ENGINES:
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(
            target=_time_peer, args=(network, name, cases, theirs)
        )
        child.start()
        theirs.close()
        try:
            if ours.poll(limit):
                results.append(ours.recv())
                limit = min(limit, 2 + 2 * len(cases) * results[0][0])
        except EOFError:
            pass
        child.kill()
        child.join()
    return min(results, key=lambda result: result[0], default=None)


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(network, leaves_only, quick, rng):
    """Seconds per case for pyAgrum (or None), for our single queries, and for our batch."""
    engine = network.compile()
    warm = draw_cases(network, leaves_only, 4, rng)
    guess = seconds(lambda: [engine.posteriors(case) for case in warm[:1]])
    guess = seconds(lambda: [engine.posteriors(case) for case in warm[1:]]) / 3
    count = int(np.clip((0.005 if quick else 0.03) / guess, 3 if quick else 10, 500))
    cases = draw_cases(network, leaves_only, count, rng)
    single = seconds(lambda: [engine.posteriors(case) for case in cases]) / count
    many = draw_cases(network, leaves_only, int(np.clip(0.3 / guess, count, BATCH)), rng)
    # Slow networks get the peer's very cases, as their cost varies much from case to case.
    many, engine = (many, engine) if guess < 1e-3 else (cases, _forgetful(network))
    batch = seconds(lambda: engine.batch(many)) / len(many)
    peer = time_peer(network, cases, 15 if quick else 30)
    if peer is None:
        return None, single, batch
    result = engine.posteriors(cases[-1])
    np.testing.assert_allclose(np.concatenate([result.array(name) for name in result]), peer[1], atol=1e-9)
    return peer[0], single, batch


def _forgetful(network):
    engine = network.compile()
    engine.solver._planner._known.clear()
    engine.posteriors(targets=())
    return engine


def fresh_network(rng, count=100):
    variables = [aitia.Variable(f"v{i}", ("a", "b", "c")[: rng.integers(2, 4)]) for i in range(count)]
    tables = []
    for i, child in enumerate(variables):
        scope = [
            *(variables[j] for j in rng.permutation(range(max(0, i - 15), i))[: rng.integers(1, 4)]),
            child,
        ]
        tables.append(aitia.Table(scope, rng.dirichlet(np.ones(len(child)), [len(v) for v in scope[:-1]])))
    return aitia.BayesianNetwork(variables, tables)


def compare_fresh(rng):
    """Seconds to compile a network never seen before and answer one query."""
    network = fresh_network(rng)
    peer, (case,) = to_pyagrum(network), draw_cases(network, False, 1, rng)
    network = aitia.BayesianNetwork(network.variables, network.factors)  # sampling has flattened the other
    theirs = min(
        seconds(lambda n=name: ask_peer(getattr(pyagrum, n)(peer), peer, case)) for name in PEER_ENGINES
    )
    return theirs, seconds(lambda: network.compile().posteriors(case))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pyagrum.setNumberOfThreads(1)
    rng = np.random.default_rng(options.seed)
    names = options.networks or sorted(path.name.split(".")[0] for path in NETWORKS.glob("*.bif.gz"))
    for leaves_only in False, True:
        print(f"\n20% of {'leaves' if leaves_only else 'variables'} observed\n")
        print("| network | pyAgrum ms | Aitia ms | one query | in a batch |\n|---|--:|--:|--:|--:|")
        ratios = []
        for name in names:
            peer, single, batch = compare(
                aitia.load(NETWORKS / f"{name}.bif.gz"), leaves_only, options.quick, rng
            )
            if peer is None:
                print(f"| {name} | did not finish | {single * 1e3:.3g} | | |", flush=True)
                continue
            ratios.append((peer / single, peer / batch))
            cells = f"{peer * 1e3:.4g} | {single * 1e3:.3g} | {peer / single:.1f}x | {peer / batch:.1f}x"
            print(f"| {name} | {cells} |", flush=True)
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        print(f"| **geometric mean** | | | **{means[0]:.0f}x** | **{means[1]:.0f}x** |")
    theirs, ours = np.median([compare_fresh(rng) for _ in range(30)], axis=0)
    print(f"\nA fresh 100-variable network: pyAgrum {theirs * 1e3:.2f} ms, Aitia {ours * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
