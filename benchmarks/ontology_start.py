"""The wait for the first question of each faulty ontology, on a warm JVM, with its files still to read."""

import os
import time
from collections import defaultdict
from statistics import median

from aitia.ontology.debugger import Debugger
from aitia.ontology.dialogue import Dialogue
from aitia_services.ontology.hermit import Hermit
from benchmarks.interfaces_transports import cpu
from benchmarks.ontology_cases import command_line, print_table, read_cases


def first_question(case, hermit):
    """Seconds by the clock, and of CPU in Python and Java together."""
    start, used = time.perf_counter(), cpu(os.getpid())
    assert Debugger(case.load(hermit), hermit).advance(Dialogue()).phase in ("asking", "concluded")
    return time.perf_counter() - start, cpu(os.getpid()) - used


def main():
    cases, _ = command_line(__doc__)
    groups = defaultdict(list)
    with Hermit() as hermit:
        for _ in range(5):
            first_question(read_cases()[0], hermit)
        for case in cases:
            if case.faulty:
                groups[case.group].append(first_question(case, hermit))
    rows = [
        [group, len(times), *(f"{median(each):.2f} / {max(each):.2f}" for each in zip(*times, strict=True))]
        for group, times in groups.items()
    ]
    print_table(["Cases", "Count", "Seconds: median / max", "CPU seconds: median / max"], rows)


if __name__ == "__main__":
    main()
