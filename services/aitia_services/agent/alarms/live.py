"""One domain's correlator on the wall clock, and all else that a commit stores. It does no I/O."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from aitia.alarms import intake
from aitia.alarms.conditions import Reason
from aitia.alarms.records import Alarm, Batch, Window
from aitia.argumentation.evidence import alias
from aitia.fragments.messages import Triples
from aitia.incidents.ledger import Totals
from aitia.incidents.records import Effect, Event, Incident, State, Summons
from aitia.incidents.storage import Counters
from aitia.sensitivity.briefs import Brief
from aitia.topology.resources import label_of
from aitia_services.agent.alarms import lanes, recording
from aitia_services.agent.alarms.hindsight import Hindsight
from aitia_services.agent.alarms.knowledge import Knowledge, Learnt
from aitia_services.agent.alarms.recording import Entry
from aitia_services.agent.alarms.seats import Seats
from aitia_services.agent.alarms.store import Held, Page, Take
from aitia_services.agent.alarms.tally import MARK, Tally
from aitia_services.runtime.incident_wire import Versioned, versioned

RECORDED = "recorded"
_REVISION_SECONDS = 1.0
_REVISIONS_AT_ONCE = 10  # more than this wait longer in proportion,
_LONGEST_WAIT = 5  # up to this factor
_CASES_A_TURN = 50  # so that the first answers of a storm leave before the last are found
_CHECKPOINT_SECONDS = 5.0  # between checkpoints, while the journal holds all that has happened
_HINDSIGHT_SECONDS = 7 * 86_400  # alarms later than this are replayed without the live ones of their time
_PAGES = "#pages"
_CLOCK_ROWS = {"now", "@counters"}  # in every checkpoint, and not worth a commit by themselves


class Receipt(NamedTuple):
    outcomes: list[str]  # of each alarm of the batch, in its order
    unmatched: int
    counts: Mapping[str, int]  # of all its records


class Commit(NamedTuple):
    change: bytes  # empty when only the clock has moved, or the journal says it all
    pages: list[Page]
    news: list[Held]
    takes: list[Take]
    summonses: list[Summons]


def first_change(last_id: int) -> bytes:
    """The checkpoint of a correlator that has seen nothing, and numbers its incidents on from `last_id`."""
    return encode({"@counters": encode(Counters(book=Totals(serial=last_id)))})


def pages_in(rows: Mapping[str, bytes]) -> int:
    """How many pages of the journal a checkpoint has taken in."""
    return decode(rows.get(_PAGES, encode(0)), type=int)


class Live:
    """Calls must not overlap. After an error in one that changes it, build a new one from the store."""

    def __init__(
        self,
        knowledge: Knowledge,
        rows: Mapping[str, bytes],
        takes: Sequence[bytes],
        pages: Sequence[bytes],
        now: float,
    ):
        """`pages` are those of the journal that came after the checkpoint in `rows`."""
        self.knowledge = knowledge
        self.correlator = knowledge.correlator(row for row in rows.items() if not row[0].startswith(MARK))
        self.briefs: dict[str, Brief] = {}  # of open incidents, while they hold; any thread may look one up
        self._grounds: dict[str, Incident] = {}
        self._learnt = Learnt()
        self.catch_up()
        self.lifecycle = self.correlator.lifecycle
        self.boundary = sorted(map(alias, self.correlator.boundary.nodes))
        self.boundary_version = alias(" ".join(self.boundary))
        self.tally = Tally(rows)
        self.hindsight = Hindsight(knowledge.settings.window, rows)
        self.seats = Seats()
        self.recorded: set[Hashable] = set()  # the handles of the recording's alarms
        for entry in recording.entries(takes):
            self.recorded.update(map(recording.handle, map(knowledge.resolver.resolve, entry.alarms)))
        # A revision that was waiting when the last owner stopped is still among the correlator's rows.
        self._news = {i.id: Held(self._versioned(i), Event.REVISED) for i in self.correlator.incidents()}
        self._released = -inf
        self._entries: list[Entry] = []
        self._pages: list[Page] = []
        self._last_page = self._saved_page = pages_in(rows)
        self._saved = -inf  # when the last checkpoint was made
        self._unjournalled = True  # whether something has happened that only a checkpoint can keep
        self._provisional = {i.id for i in self.correlator.incidents() if i.provisional}
        intake.adopt(knowledge.resolver, self.lifecycle, now)
        for arrival, batch in recording.pages(pages):
            self._apply(batch, arrival)
        self._last_page += len(pages)

    @property
    def due(self) -> float:
        """When `flush` next has work."""
        return min(self.correlator.due, self._release_due)

    @property
    def _release_due(self) -> float:
        factor = min(max(len(self._news) / _REVISIONS_AT_ONCE, 1), _LONGEST_WAIT)
        return self._released + factor * _REVISION_SECONDS if self._news else inf

    def catch_up(self) -> None:
        """Go on with the version of the probabilities that now serves."""
        if (serving := self.knowledge.shelf.serving) != self._learnt:
            self.correlator.adopt(serving.probabilities)
            self._learnt = serving
            self.briefs.clear()

    def _versioned(self, incident: Incident) -> Versioned:
        return versioned(incident, self._learnt.version)

    def take(self, batch: Batch, now: float) -> Receipt:
        receipt = self._apply(batch, now)
        if RECORDED in receipt.counts:
            batch = Batch([a for a, to in zip(batch.alarms, receipt.outcomes, strict=True) if to != RECORDED])
        if len(batch.alarms) > receipt.counts.get(Reason.REPEAT.value, 0):
            self._last_page += 1
            latest = max(now, *[alarm.time for alarm in batch.alarms])
            self._pages.append(Page(self._last_page, latest, encode((now, batch))))
        else:
            self._unjournalled = True
        return receipt

    def _apply(self, batch: Batch, now: float) -> Receipt:
        resolve, lifecycle, raw = self.knowledge.resolver.resolve, self.lifecycle, batch.alarms
        order = sorted(range(len(raw)), key=lambda at: raw[at].time)
        alarms = [resolve(raw[at]) for at in order]
        windows = self._declare(batch)
        outcomes, kept, unmatched, newest = [RECORDED] * len(raw), [], 0, -inf
        for at, alarm, current in zip(order, alarms, lanes.current(alarms, now), strict=True):
            if alarm.unmatched:
                unmatched += 1
                self.tally.note_unmatched(alarm)
            if current or lifecycle.continues(alarm, now):
                reason = lifecycle.apply(alarm, now)
                if reason is not Reason.CLEAR_FIRST or recording.handle(alarm) not in self.recorded:
                    outcomes[at] = reason.value
                    if reason is not Reason.REPEAT and lanes.tells_lag(alarm, now):
                        newest = alarm.end or alarm.time
                    continue
            kept.append(raw[at])
            self.recorded.add(recording.handle(alarm))
        if kept:
            late = {a.time for a in kept if a.state == "raise" and 0 < now - a.time < _HINDSIGHT_SECONDS}
            periods = sorted(set(map(self.hindsight.replayed.of, late)))
            self._entries.append(Entry(kept, windows, periods=periods))
        counts = Counter(outcomes) + Counter(
            rejected=len(batch.rejected), ignored=sum(batch.ignored.values())
        )
        self.tally.note_rejected(batch.rejected, now)
        if counts:
            self.tally.count(counts, now)
        if newest > -inf:
            self.tally.totals.lag = max(now - newest, 0)
        return Receipt(outcomes, unmatched, counts)

    def tell(self, triples: Triples, now: float) -> list[str]:
        """Take an RDF message, and say what the fragments made of it."""
        hints, self._unjournalled = self.correlator.tell(triples, now), True
        if hints and any(predicate == "at" for _, predicate, _ in triples):
            self._entries.append(Entry(triples=triples))
        return [f"{h.fragment}: {h.node[0]} at {', '.join(map(label_of, h.node[1:]))}" for h in hints]

    def plan(self, window: Window) -> None:
        """Declare maintenance, to the live feed and to the recording alike."""
        self.lifecycle.declare(window)
        self._entries.append(Entry(windows=[window]))

    def conclude(self, case: str, transcript: str, now: float) -> None:
        self._hold(self.correlator.conclude(self.seats.leave(case), now), transcript)
        self._unjournalled = True

    def reconsider(self, now: float) -> None:
        """Have the doubted periods replayed."""
        self._entries.append(Entry(periods=sorted(self.hindsight.doubted), prompt=str(now)))
        self.hindsight.doubted = set()

    def follow(self, periods: Sequence[float]) -> None:
        """Replays speak for these periods from now on."""
        self.hindsight.follow(periods)
        self._unjournalled = True

    def enter(self, incident: str, test: str, outcome: str, now: float) -> None:
        self._hold(self.correlator.enter(incident, test, outcome, now))
        self.briefs.pop(incident, None)  # a result that moves no probability makes no revision
        self._unjournalled = True

    def explain(self, incident: str) -> Brief | None:
        """None unless it is open."""
        if incident not in self.briefs and (brief := self.correlator.examiner.explain(incident, curves=True)):
            self.briefs[incident] = replace(brief, domain=self.knowledge.domain)
        return self.briefs.get(incident)

    def holds(self, alarm: Alarm) -> bool:
        """Whether a record that names only an id is about an alarm of this domain. Any thread may ask."""
        return self.lifecycle.continues(alarm, inf) or alarm.key in self.recorded

    def flush(self, now: float) -> Commit:
        """Do what is due, and hand over all that has changed since the last call."""
        effects = self.correlator.advance(now, _CASES_A_TURN)
        self._hold(effect for effect in effects if isinstance(effect, Effect))
        news, summonses = self._release(now), [effect for effect in effects if isinstance(effect, Summons)]
        final = [held.incident for held in news if not held.incident.provisional]
        if moved := [f"{i.id}/{i.revision}" for i in final if self.hindsight.replayed.covers(i.start)]:
            self._entries.append(Entry(prompt=" ".join(moved)))
        takes, pages, self._entries, self._pages = [e.take() for e in self._entries], self._pages, [], []
        needed = self._unjournalled or news or summonses or takes or now >= self._saved + _CHECKPOINT_SECONDS
        return Commit(self._checkpoint(now) if needed else b"", pages, news, takes, summonses)

    def _checkpoint(self, now: float) -> bytes:
        rows = self.correlator.checkpoint() | self.tally.checkpoint() | self.hindsight.checkpoint()
        if self._saved_page != self._last_page:
            rows[_PAGES] = encode(self._last_page)
        self._saved, self._saved_page, self._unjournalled = now, self._last_page, False
        return b"" if rows.keys() <= _CLOCK_ROWS else encode(rows)

    def _release(self, now: float) -> list[Held]:
        """Flapping alarms revise their incidents with every batch, so mere revisions go out at intervals."""
        if now >= self._release_due:
            self._released, ready = now, list(self._news)
        else:
            ready = [
                name
                for name, held in self._news.items()
                if held.event is not Event.REVISED or held.transcript
            ]
        return [self._news.pop(name) for name in ready]

    def _hold(self, effects: Iterable[Effect], transcript: str = "") -> None:
        for effect in effects:
            earlier = self._news.get(effect.incident.id)
            cited = transcript or (earlier.transcript if earlier else "")
            first = earlier if earlier and effect.event is Event.REVISED else effect  # an opening stays one
            self._news[effect.incident.id] = Held(
                self._versioned(effect.incident), first.event, first.other, cited
            )
            self._weigh(effect, argued=bool(transcript))
            self._carry_brief(effect.incident)

    def _carry_brief(self, incident: Incident) -> None:
        """A new end alone leaves the explanation, or a flapping alarm would have it made every second."""
        brief, before = self.briefs.pop(incident.id, None), self._grounds.pop(incident.id, None)
        if incident.state is State.OPEN:
            self._grounds[incident.id] = grounds = replace(incident, revision=0, end=None)
            if brief and grounds == before:
                self.briefs[incident.id] = replace(brief, revision=incident.revision)

    def _weigh(self, effect: Effect, argued: bool) -> None:
        incident = effect.incident
        if incident.provisional and incident.state is State.OPEN:
            self._provisional.add(incident.id)
        elif incident.id in self._provisional or incident.revision == 1:
            self._provisional.discard(incident.id)
            if incident.state is State.OPEN and (argued or incident.partial):
                self.hindsight.weigh(incident, effect.time)

    def _declare(self, batch: Batch) -> list[Window]:
        for name, time in batch.lifted.items():
            self.lifecycle.lift(name, time)
        windows = []
        for given in batch.windows:
            window = self.knowledge.resolver.window(given)
            # A silence on something of another team's must not stand for one on everything.
            if window.resources or window.kind != "muted":
                self.lifecycle.declare(window)
                windows.append(window)
        return windows
