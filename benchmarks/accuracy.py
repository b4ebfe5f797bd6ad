"""Error rates of coalitions on public data, beside central classifiers and the published figures.

With `--results FILE` each fold's scores are kept there, so that a run can be
stopped and taken up again; `--folds` and `--peer-folds` sample the four large sets.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from statistics import mean

import numpy as np
from scipy.stats import friedmanchisquare, rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import aitia
from aitia import tables
from aitia.argumentation import Coalition
from aitia.argumentation.combination import Blend
from aitia.argumentation.testimony import places
from aitia.evaluation.hearing import hear
from aitia.evaluation.protocol import Setup, run_fold, school
from aitia.evaluation.rehearsal import rehearse
from aitia.evaluation.scores import Score
from aitia.evaluation.splits import CONDITIONS, FOLDS, read_splits
from aitia.learning.cases import Amounts, from_sheet

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "cases"
LARGE = ("marketing", "nursery", "mushroom", "chess")
PUBLIC = ("zoo", "solarflare", *LARGE)
MICROWAVE = ("microwave", "microwave by pattern")
COALITIONS = {
    "shared": ("shared", "default"),
    "private": ("private", "default"),
    "barmas": ("shared", "barmas"),
}
CENTRAL = ("boosting", "svm", "tree", "naive Bayes")
PAPER = {"0": ".276", "F25": ".394", "F50": ".425"}
SVM_ROWS = 6000  # training time grows with the square


@cache
def load(name, as_published=False):
    """As published, all columns of the public sets are states; Aitia takes three of them for counts."""
    stem = name.split()[0]
    folder = DATA / ("uci" if name in PUBLIC else stem)
    sheet = tables.read(folder / f"{stem}.csv")
    cases = from_sheet(sheet, categorical=sheet.header if as_published and name in PUBLIC else ())
    splits = read_splits(folder / f"{stem}.splits.csv.gz", cases)
    # The paper counts nine columns in Nursery, and so hides five of its eight.
    return cases, replace(splits, first_hidden=(2, 5)) if name == "nursery" else splits


def conditions(name):
    return CONDITIONS if name in PUBLIC else CONDITIONS[:3]


def batch_scores(coalition, blends, test, hidden):
    """For each blend, the score that a dialogue on each case would give."""
    docket, rows = hear(test, [(coalition, np.arange(len(test)), hidden)])
    truth = places(test.cause.states, docket.causes)[test.cause.codes[rows]]
    beliefs = (blend.beliefs(docket, {}) for blend in blends)
    return [Score.of(belief.argmax(axis=1) == truth, belief.max(axis=1)) for belief in beliefs]


def coalition_scores(name, method, fold):
    """Without its combination, a default coalition scores under the conditions `plain 0` and so on."""
    track, preset = COALITIONS[method]
    cases, splits = load(name, as_published=preset != "default")
    for size in (2, 3, 4) if name in PUBLIC else (3,):
        setup = Setup(track, size, preset, by_pattern=name.endswith("pattern"))
        if preset != "default":
            yield from run_fold(cases, splits, setup, fold, conditions(name))
            continue
        training, tested = splits.divide(fold, setup.by_pattern)
        past, test = cases.take(training), cases.take(tested)
        agents, schooled = school(past, setup)
        coalition = Coalition(agents)
        blends = [rehearse(coalition, past, schooled).fit().blend(cases.cause.name), Blend()]
        for condition in conditions(name):
            scores = batch_scores(coalition, blends, test, splits.hidden(condition)[tested])
            yield from zip((condition, f"plain {condition}"), scores, strict=True)


def central_scores(name, method, fold):
    """One classifier with all training rows and all columns. A hidden finding is NaN."""
    cases, splits = load(name, as_published=True)
    training, tested = splits.divide(fold, name.endswith("pattern"))
    numeric = np.array([isinstance(column, Amounts) for column in cases.columns])
    table = np.column_stack([c.values if isinstance(c, Amounts) else c.codes for c in cases.columns]).astype(
        float
    )
    causes = cases.cause.codes
    predict = train(method, table[training], causes[training], numeric)
    for condition in conditions(name):
        answers, confidence = predict(np.where(splits.hidden(condition)[tested], np.nan, table[tested]))
        yield condition, Score.of(answers == causes[tested], confidence)


def train(method, table, causes, numeric):
    """Naive Bayes skips hidden findings. The others also train on a copy with findings hidden at random."""
    states = np.where(numeric, 2, table.max(axis=0) + 1).astype(int)

    def one_hot(rows):
        codes = np.where(numeric, np.sign(rows), rows)
        return np.column_stack([codes[:, [j]] == np.arange(count) for j, count in enumerate(states)])

    def best(model, probabilities):
        return model.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    if method == "naive Bayes":
        model = CategoricalNB(min_categories=states).fit(np.where(numeric, np.sign(table), table), causes)
        logs = np.concatenate(model.feature_log_prob_, axis=1)

        def predict(rows):
            scores = one_hot(rows) @ logs.T + model.class_log_prior_
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            return best(model, odds / odds.sum(axis=1, keepdims=True))

        return predict

    random = np.random.default_rng(0)
    hidden = random.random(table.shape) < random.uniform(0, 0.75, (len(table), 1))
    table, causes = np.concatenate([table, np.where(hidden, np.nan, table)]), np.tile(causes, 2)
    if method == "svm":
        sample = random.permutation(len(table))[:SVM_ROWS]
        model = SVC(C=3).fit(one_hot(table[sample]), causes[sample])
        return lambda rows: (model.predict(one_hot(rows)), np.ones(len(rows)))
    if method == "tree":
        model = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, random_state=0)
    else:
        # Early stopping needs two rows of each cause; the doubled table has them.
        stop = len(table) > 1000
        model = HistGradientBoostingClassifier(
            max_iter=200, l2_regularization=1, min_samples_leaf=5, early_stopping=stop, random_state=0
        )
    model.fit(table, causes)
    return lambda rows: best(model, model.predict_proba(rows))


class Results:
    """Scores by set, method, fold and condition, summed over the sizes of coalition."""

    def __init__(self, path):
        self.path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.scores = {
            tuple(key): {condition: Score(**fields) for condition, fields in scores.items()}
            for key, scores in map(json.loads, lines)
        }

    def measure(self, *key):
        if key in self.scores:
            return
        scores = self.scores[key] = defaultdict(Score)
        for condition, score in (coalition_scores if key[1] in COALITIONS else central_scores)(*key):
            scores[condition] += score
        if self.path:
            with self.path.open("a") as stream:
                print(json.dumps([key, {c: asdict(score) for c, score in scores.items()}]), file=stream)

    def score(self, name, method, folds, condition):
        return sum((self.scores[name, method, fold][condition] for fold in range(folds)), Score())

    def errors(self, name, method, folds, prefix=""):
        return [self.score(name, method, folds, prefix + condition).error for condition in conditions(name)]

    def figures(self, name, method, folds, prefix=""):
        """The errors, and the calibration error with nothing hidden."""
        calibration = self.score(name, method, folds, prefix + "0").calibration_error
        return [*self.errors(name, method, folds, prefix), calibration]


def markdown(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        cells = (f"{cell:.3f}".removeprefix("0") if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")


def report_coalitions(results, folds):
    for method in ("shared", "private"):
        rows = [[name, count, *results.figures(name, method, count)] for name, count in folds.items()]
        for title, prefix in ("Mean", ""), ("Mean, no combination", "plain "):
            figures = [results.figures(name, method, count, prefix) for name, count in folds.items()]
            rows.append([title, "", *np.mean(figures, axis=0)])
        markdown(f"Aitia, {method}", ["Set", "Folds", *CONDITIONS, "Calibration"], rows)


def report_peers(results, folds):
    methods = [*COALITIONS, *CENTRAL]
    errors = np.array([[results.errors(name, m, count) for name, count in folds.items()] for m in methods])
    ranks = rankdata(errors, axis=0).mean(axis=1)  # method by condition
    rows = [[m, *errors[i].mean(axis=0), f"{ranks[i].mean():.2f}"] for i, m in enumerate(methods)]
    rows.append(["BARMAS as published", *(PAPER.get(condition, "") for condition in CONDITIONS), ""])
    sample = ", ".join(f"{name} {count}" for name, count in folds.items())
    markdown(f"Mean error on the same folds ({sample})", ["Method", *CONDITIONS, "Mean rank"], rows)
    rows = [[m, *(f"{rank:.2f}" for rank in ranks[i])] for i, m in enumerate(methods)]
    rows.append(["p", *(f"{friedmanchisquare(*errors[:, :, c]).pvalue:.2g}" for c in range(len(CONDITIONS)))])
    markdown("Friedman ranks", ["Method", *CONDITIONS], rows)
    markdown(
        "Error with nothing hidden",
        ["Method", *folds],
        [[m, *errors[i, :, 0]] for i, m in enumerate(methods)],
    )


def report_microwave(results, methods, folds):
    for name in MICROWAVE:
        rows = [[m, *results.figures(name, m, folds)] for m in methods]
        rows += [[f"{m}, no combination", *results.figures(name, m, folds, "plain ")] for m in methods[:2]]
        markdown(f"{name.capitalize()}, {folds} folds", ["Method", *conditions(name), "Calibration"], rows)


def simulate(rows, random):
    """200 columns for 10 causes with 3 modes each: readings, and states of which half echo a neighbour."""
    modes = random.integers(0, 30, rows)
    readings = random.normal(0, 0.2, (30, 100))[modes] + random.normal(-40, 1, (rows, 100))
    chances = random.dirichlet([10] * 4, (30, 100)).cumsum(axis=2)
    states = (random.random((rows, 100, 1)) > chances[modes, :, :3]).sum(axis=2)
    states[:, 1::2] = np.where(random.random((rows, 50)) < 0.8, states[:, ::2], states[:, 1::2])
    names = np.array(["ok", "minor", "major", "down"])
    for mode, numbers, codes in zip(modes, readings.round(2), states, strict=True):
        yield [*map(str, numbers.tolist()), *names[codes].tolist(), f"cause{mode // 3}"]


def report_scale(rows, tested=1000):
    """`aitia learn` from start to end in a process of its own, and then queries on its network."""
    random = np.random.default_rng(0)
    header = [f"x{j}" for j in range(200)]
    cases = simulate(rows + tested, random)
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "cases.csv"), Path(folder, "model.aitia")
        with table.open("w") as stream:
            stream.writelines(
                ",".join(row) + "\n" for row in chain([[*header, "cause"]], islice(cases, rows))
            )
        command = [sys.executable, "-m", "aitia_services", "learn", table, "--cause", "cause", "--out", model]
        subprocess.run(command, check=True, capture_output=True)
        engine = aitia.load(model).compile()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cases = list(cases)
    findings = [{n: x for n, x in zip(header, row, strict=False) if random.random() < 0.5} for row in cases]
    engine.posteriors(findings[0], ["cause"])
    start = time.process_time()
    answers = [engine.posteriors(evidence, ["cause"])["cause"] for evidence in findings]
    query = (time.process_time() - start) / tested
    error = mean(float(max(p, key=p.get) != row[-1]) for p, row in zip(answers, cases, strict=True))
    figures = [
        f"{usage.ru_utime + usage.ru_stime:.0f}",
        f"{usage.ru_maxrss / 1024:,.0f}",
        f"{1000 * query:.2f}",
        error,
    ]
    header = ["Rows", "Learning, CPU s", "Peak memory, MB", "Query, ms", "Error, half hidden"]
    markdown("A simulated table of 200 columns", header, [[f"{rows:,}", *figures]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one fold of the small sets")
    parser.add_argument("--folds", type=int, default=FOLDS, help="folds of the large sets, for Aitia")
    parser.add_argument("--peer-folds", type=int, default=FOLDS, help="folds of the large sets, for the rest")
    parser.add_argument("--results", type=Path)
    parser.add_argument("--scale", action="store_true", help="time learning on a large table instead")
    options = parser.parse_args()
    if options.scale:
        report_scale(5000 if options.quick else 100_000)
        return
    small = 1 if options.quick else FOLDS
    sets = PUBLIC[:2] if options.quick else PUBLIC
    ours = {name: options.folds if name in LARGE else small for name in sets}
    peers = {name: min(options.peer_folds, ours[name]) if name in LARGE else small for name in sets}
    on_microwave = ("shared", "private", "boosting")

    results = Results(options.results)
    plans = [
        (ours, ("private", "shared")),
        (dict.fromkeys(MICROWAVE, small), on_microwave),
        (peers, ("barmas", *CENTRAL)),
    ]
    runs = [
        (n, m, fold) for folds, methods in plans for n in folds for fold in range(folds[n]) for m in methods
    ]
    # Further folds of the large sets come last, so that a run that is stopped has a whole sample.
    for run in sorted(runs, key=lambda run: run[2] if run[0] in LARGE else 0):
        results.measure(*run)
    report_coalitions(results, ours)
    report_peers(results, peers)
    report_microwave(results, on_microwave, small)


if __name__ == "__main__":
    main()
