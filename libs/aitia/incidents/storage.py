"""A correlator's state as named rows. Nodes go by their names, so the rows outlive a change of topology."""

from collections.abc import Iterable, Mapping
from math import inf

import msgspec
from msgspec.msgpack import decode, encode

from aitia.fragments.messages import Hint
from aitia.fragments.network import Key
from aitia.incidents import learning, ledger
from aitia.incidents.cases import Case, Header, Observation
from aitia.incidents.management import Belief
from aitia.incidents.reasoner import Reasoner

Rows = dict[str, bytes | None]

_MARK = "@"  # which no row of the lifecycle starts with
_BLOCK = 64  # observations in a row


class Counters(msgspec.Struct):
    now: float = -inf
    sweep: float = -inf
    observations: int = 0
    cases: int = 0
    summonses: int = 0
    background: int = 0
    book: ledger.Totals = msgspec.field(default_factory=ledger.Totals)


class Stored:
    def __init__(self, rows: Iterable[tuple[str, bytes]]):
        self.lifecycle: list[tuple[str, bytes]] = []
        found: dict[str, list[bytes]] = {}
        for name, row in rows:
            if name.startswith(_MARK):
                found.setdefault(name[1:].partition(" ")[0], []).append(row)
            else:
                self.lifecycle.append((name, row))
        self.counters = decode(found["counters"][0], type=Counters) if "counters" in found else Counters()
        self.learnt = decode(found.get("learnt", [encode({})])[0], type=learning.Totals)
        self.hints = decode(found.get("hints", [encode([])])[0], type=list[Hint])
        self.beliefs = decode(found.get("management", [encode([])])[0], type=list[Belief])
        self.habits = dict(decode(row, type=tuple[Key, learning.Habit]) for row in found.get("habit", ()))
        self.latest = dict(decode(row, type=tuple[tuple[str, str], str]) for row in found.get("latest", ()))
        self.headers = sorted((decode(row, type=Header) for row in found.get("case", ())), key=lambda h: h.id)
        records = [decode(row, type=ledger.Record) for row in found.get("incident", ())]
        self.records = sorted(records, key=lambda record: (len(record.incident.id), record.incident.id))
        blocks = [decode(row, type=list[Observation]) for row in found.get("alarms", ())]
        self.observations = sorted((o for block in blocks for o in block), key=lambda o: o.serial)


class Writer:
    """Remembers what has changed, and turns that into rows."""

    def __init__(self) -> None:
        self.cases: set[int] = set()
        self.hints = False
        self._blocks: set[int] = set()
        self._learnt = b""

    def touch(self, observation: Observation) -> None:
        self._blocks.add(observation.serial // _BLOCK)

    def rows(
        self,
        counters: Counters,
        observations: Mapping[int, Observation],
        cases: Mapping[int, Case],
        book: ledger.Ledger,
    ) -> Rows:
        rows: Rows = {"@counters": encode(counters)}
        for block in self._blocks:
            kept = [observations[n] for n in range(block * _BLOCK, (block + 1) * _BLOCK) if n in observations]
            rows[f"@alarms {block}"] = encode(kept) if kept else None
        for number in self.cases:
            rows[f"@case {number}"] = encode(cases[number].header) if number in cases else None
        for name in book.changed:
            rows[f"@incident {name}"] = encode(book.records[name]) if name in book.records else None
        for label in book.relabelled:
            rows[f"@latest {' '.join(label)}"] = encode((label, book.latest[label]))
        for changed in (self._blocks, self.cases, book.changed, book.relabelled):
            changed.clear()
        return rows

    def model(self, reasoner: Reasoner, learner: learning.Learner) -> Rows:
        network = reasoner.network
        rows: Rows = {
            f"@habit {network.name(node)}": encode((network.keys[node], learner.habits[node]))
            for node in learner.changed
        }
        learner.changed.clear()
        if (learnt := encode(learner.totals())) != self._learnt:
            rows["@learnt"] = self._learnt = learnt
        if (management := reasoner.management).changed:
            rows["@management"], management.changed = encode([*management.beliefs.values()]), False
        if self.hints:
            rows["@hints"], self.hints = encode(reasoner.hints), False
        return rows
