"""Alarms in, incidents out: the one state machine behind the live agent and the replay.

    correlator = Correlator(topology.slice("west"), domain="west", rows=stored_rows)
    resolver = Resolver(correlator.topology, mapping, correlator.library.alarm_types)

    intake.take(batch, resolver, correlator.lifecycle, now)   # whenever alarms arrive
    correlator.tell(messages.parse(turtle), now)              # whenever an RDF message does
    effects = correlator.advance(now)                         # after either, and again at `due`
    rows = correlator.checkpoint()                            # store with the effects, then announce those

A `Summons` among the effects asks for a dialogue among the domains' agents. Each of them takes part by

    advocate = correlator.join(summons.case, now)             # on its first turn
    reply = advocate.answer(turn)
    effects = correlator.conclude(advocate, now)              # once the dialogue has closed

If none concludes in time, the correlator answers alone and marks the incident partial. With no `domain` it
is one central agent and summons nobody. For a new topology or library, build a new one from the stored rows.
Calls must not overlap.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush
from math import inf

from aitia.alarms.conditions import Change, Timing
from aitia.alarms.lifecycle import Lifecycle
from aitia.fragments import messages
from aitia.fragments.export import Situation
from aitia.fragments.library import Library
from aitia.fragments.tangles import untangle
from aitia.incidents.boundary import Boundary, BoundaryAdvocate, Subject
from aitia.incidents.cases import STORM, Case, Header, Observation
from aitia.incidents.docket import Docket
from aitia.incidents.examining import Examiner
from aitia.incidents.findings import Finding, Verdict
from aitia.incidents.learning import Learner, Probabilities
from aitia.incidents.ledger import Claim, Ledger
from aitia.incidents.reasoner import Reasoner
from aitia.incidents.records import UNEXPLAINED, Cause, Effect, Incident, Settings, Summons
from aitia.incidents.showing import Fate, fate_of_strays
from aitia.incidents.storage import Counters, Stored, Writer
from aitia.incidents.tracking import Tracker
from aitia.topology.model import Topology
from aitia.topology.resources import label_of

_ADJOURNMENTS = 6  # windows after its last alarm for which a partial case stays open


class Correlator:
    def __init__(
        self,
        topology: Topology,
        library: Library | None = None,
        *,
        domain: str | None = None,
        settings: Settings | None = None,
        timing: Timing | None = None,
        rows: Iterable[tuple[str, bytes]] = (),
    ):
        """`rows` restores what earlier calls of `checkpoint` left in a store, in any order."""
        self.topology, self.library, self.domain = topology, library or Library.load(), domain
        self.settings = settings or Settings()
        self.reasoner = reasoner = Reasoner(topology, self.library, domain)
        self.boundary = Boundary(reasoner)
        stored = Stored(rows)
        self.lifecycle = Lifecycle(timing, stored.lifecycle)
        self._writer = Writer()
        self._counters: Counters = stored.counters
        index = reasoner.network.index
        habits = {index[key]: habit for key, habit in stored.habits.items() if key in index}
        self.learner = Learner(reasoner.world, stored.learnt, habits)
        self._ledger = Ledger(reasoner, domain, self.settings, self._writer.touch)
        self.examiner = Examiner(self.boundary, self._ledger, self.scene, domain or "")
        self._tracker = Tracker(reasoner, self._ledger, self._counters, self.settings, self._writer.touch)
        self._docket = Docket(
            topology, reasoner.world, self._ledger, self._counters, self.settings, self._writer
        )
        # When to look at an incident, or with no name at stale ones.
        self._reviews: list[tuple[float, str]] = []
        self._summonses: list[Summons] = []
        self._restore(stored)

    @property
    def now(self) -> float:
        return self._counters.now

    @property
    def due(self) -> float:
        """When `advance` next has work, if no alarm comes first. It may be early, never late."""
        return min(self._docket.due, self._reviews[0][0] if self._reviews else inf)

    def incidents(self) -> list[Incident]:
        """The open ones."""
        return [record.incident for record in self._ledger.records.values()]

    @property
    def background(self) -> int:
        """How many onsets of conditions have ended up in no incident, being lone or chronic."""
        return self._counters.background

    def situation(self, incident: str) -> Situation | None:
        """The composed network behind an incident; None unless it is open and fragments know its alarms."""
        record = self._ledger.records.get(incident)
        if record is None:
            return None
        members = self._ledger.members[incident].values()
        case = self._docket.cases.get(record.case) or Case.of(record.incident, members)
        with self.scene(case) as goals:
            return self.reasoner.situation(goals) if goals else None

    def advance(self, now: float, most: float = inf) -> list[Effect | Summons]:
        """Take in what the lifecycle has seen, and do what is due. Time never goes back.

        After `most` cases it leaves the others due, so that a driver can take more alarms in between.
        """
        now = self._counters.now = max(now, self.now)
        self.lifecycle.advance(now)
        for change in self.lifecycle.drain():
            self._observe(change)
        while (due := self.due) < inf and due <= now and most > 0:
            self._review_stale()
            if due < self._docket.due:
                _, name = heappop(self._reviews)
                if (record := self._ledger.records.get(name)) and record.closes <= now:
                    self._ledger.review(name, now)
            elif case := self._docket.take():
                self._solve(case)
                most -= 1
        if now >= self._counters.sweep:
            self._sweep()
        summonses, self._summonses = self._summonses, []
        return [*self._effects(), *summonses]

    def tell(self, triples: messages.Triples, now: float) -> list[messages.Hint]:
        """Take a message, and return what the fragments made of it. It bears on cases that are still open."""
        self._counters.now = max(now, self.now)
        hints = list(messages.hints(self.library, self.reasoner.facts, triples, now))
        hints = [hint for hint in hints if hint.node in self.reasoner.network.index]
        self.reasoner.hints = list(dict.fromkeys([*self.reasoner.hints, *hints]))
        self._writer.hints = True
        for hint in hints:
            suspects = self.reasoner.world.suspects(self.reasoner.network.index[hint.node])
            for case in self._docket.ties.during(suspects, hint.start, hint.until):
                self._docket.hurry(case)
        return hints

    def enter(self, incident: str, test: str, outcome: str, now: float) -> list[Effect]:
        """Revise an open incident by the result of a test, such as `ups(paris)` and `failed`."""
        result = self.examiner.read(incident, test, outcome)
        self._counters.now = max(now, self.now)
        self.examiner.enter(incident, *result, self.now)
        return self._effects()

    def adopt(self, probabilities: Probabilities) -> None:
        """Put a version of what feedback has taught in force. No checkpoint holds it."""
        self.learner.adopt(probabilities)

    def join(self, case: str, now: float) -> BoundaryAdvocate:
        """This domain's side of the dialogue on a `Summons.case`, its own or another's."""
        self._counters.now = max(now, self.now)
        self._review_stale()
        domain, _, number = case.rpartition("/")[0].rpartition("/")
        own = self._docket.cases.get(int(number)) if domain == self.domain and number.isdecimal() else None
        return BoundaryAdvocate(self.domain or "", self.boundary, self, own, self._docket.news)

    def conclude(self, advocate: BoundaryAdvocate, now: float) -> list[Effect]:
        """Publish what a closed dialogue means for this domain."""
        self._counters.now = max(now, self.now)
        self._review_stale()
        case = advocate.case()
        if case is not None and not case.settled and advocate.subject is not None:
            header = case.header
            if header.id not in self._docket.cases:
                if not advocate.blames_us():
                    return self._effects()
                self._docket.enter(case)
            header.argued, header.awaited = True, False
            header.settles = max(
                header.settles, min(advocate.subject.settles, self.now + self.settings.window)
            )
            final = self.now >= header.settles
            verdict, header.anchors, partial = advocate.verdict(self.learner if final else None)
            if partial:
                self._adjourn(header)
            self._docket.ties.add(self.boundary.ties(header.anchors), case, header.last)
            self._publish(case, verdict, partial)
            # What came during the dialogue was weighed only against configurations tabled without it.
            if case.news > advocate.news and not case.settled:
                self._docket.hurry(case)
        return self._effects()

    def checkpoint(self) -> dict[str, bytes | None]:
        """The rows that changed since the last call, the lifecycle's among them; None deletes a row."""
        self._review_stale()
        self._counters.book = self._ledger.totals
        rows = self._writer.rows(self._counters, self._tracker.observations, self._docket.cases, self._ledger)
        return self.lifecycle.checkpoint() | rows | self._writer.model(self.reasoner, self.learner)

    @contextmanager
    def scene(self, case: Case) -> Iterator[list[int]]:
        """The world set up for a case, and its raised alarms."""
        with self.reasoner.scene(case, self.now, self.lifecycle.windows(), self.learner) as goals:
            yield goals

    def gather(self, case: Case | None, variables: Sequence[str], subject: Subject) -> Case:
        """One case for the open ones that bear on some boundary variables; a blank one if none do."""
        found = self._docket.ties.during(self.boundary.ties(variables), subject.start, subject.last)
        if case and case.header.id in self._docket.cases and case not in found:
            found.append(case)
        if found:
            return self._docket.merge(found)
        return case or Case(Header(0, subject.start, subject.last, self.now, self.now))

    def _observe(self, change: Change) -> None:
        last, stale = self._tracker.newest.get(change.condition.key), bool(self._tracker.stale)
        case = self._docket.cases.get(last.case) if last else None
        mild = last is not None and last.severity != "critical"
        if onset := self._tracker.observe(change, case):
            if onset.node >= 0:
                self.learner.saw(onset.node)
            self._docket.file(onset)
        elif last and case and case.header.watched and mild and last.severity == "critical":
            self._docket.schedule(case, self.now)
        if self._tracker.stale and not stale:
            heappush(self._reviews, (self.now + self.settings.first_answer, ""))

    def _solve(self, case: Case) -> None:
        header, verdict, partial = case.header, Verdict(), False
        if header.watched:
            self._end_watch(case)
            return
        self._locate(case)
        if header.argued and not header.awaited:
            self._summon(case)
            return
        early = False
        if header.argued or any(o.node >= 0 for o in case.observations.values()):
            with self.scene(case) as goals:
                solution = self.reasoner.solve_alone(goals)
                partial = header.argued or self.boundary.is_touched(solution)
                if partial and not header.awaited:
                    # A dialogue on a storm takes a while, so what this domain alone can say goes out first.
                    early = len(goals) > STORM
                    if not early:
                        self._summon(case)
                        return
                if partial:
                    self._adjourn(header)
                learner = self.learner if self.now >= header.settles else None
                if learner:
                    untangle(self.reasoner.world, solution)
                verdict = self.reasoner.verdict(goals, solution.chosen, solution.marginals, learner)
        header.awaited = False
        self._publish(case, verdict, partial)
        if early and not case.settled:
            self._summon(case)

    def _locate(self, case: Case) -> None:
        """Let a case say how devices with no collector are reached, before it is solved on that basis."""
        management, settled = self.reasoner.management, self.now >= case.header.settles
        if not case.header.awaited and (questions := management.questions(case.goals(), settled)):
            with self.scene(case) as goals:
                management.weigh(questions, goals, settled)

    def _end_watch(self, case: Case) -> None:
        verdict = Verdict()
        if any(observation.raised for observation in case.members()):
            with self.scene(case) as goals:
                verdict = self.reasoner.verdict(goals, (), self.reasoner.solve(goals).marginals)
        self._publish(case, verdict, False)

    def _adjourn(self, header: Header) -> None:
        """Or a neighbour that is away just as a case settles would leave it partial for good."""
        window = self.settings.window
        header.settles = max(header.settles, min(self.now + window, header.last + _ADJOURNMENTS * window))

    def _summon(self, case: Case) -> None:
        header = case.header
        if storm := self._docket.storm_around(case):
            # Each dialogue would soon draw the whole storm in, so one must serve for all.
            header.due = inf
            self._docket.hurry(self._docket.merge([storm, case]))
            return
        header.awaited = True
        self._counters.summonses += 1
        subject = Subject(header.start, header.last, header.settles)
        self._summonses.append(Summons(f"{self.domain}/{header.id}/{self._counters.summonses}", str(subject)))
        self._docket.schedule(case, self.now + self.settings.patience)

    def _publish(self, case: Case, verdict: Verdict, partial: bool) -> None:
        case.settled = self.now >= case.header.settles
        by_node: dict[int, list[Observation]] = {}
        for observation in case.members():
            by_node.setdefault(observation.node, []).append(observation)
        claims = [(f, [o for goal in f.goals for o in by_node[goal]]) for f in verdict.findings]
        if unknown := by_node.get(-1):
            resource = f"device:{unknown[0].device}" if unknown[0].device else unknown[0].key[0]
            claims.append(
                (Finding(None, causes=(Cause(UNEXPLAINED, label_of(resource), 1.0, resource),)), unknown)
            )
        standing: dict[str, list[Observation]] = {}
        for goal, incident in verdict.standing.items():
            standing.setdefault(incident, []).extend(by_node[goal])
        fates = [(claim, self._fate(claim, case, partial)) for claim in claims]
        self._ledger.publish(
            case, [c for c, fate in fates if fate is Fate.SHOWN], standing, self.now, partial
        )
        for (_, observations), fate in fates:
            if fate is Fate.WATCHED:
                self._docket.watch(case, [o for o in observations if not o.chronic][-1])
        if case.settled:
            self._counters.background += sum([not observation.incident for observation in case.members()])
            self._docket.drop(case)
        else:
            self._docket.schedule(case, case.header.settles)

    def _fate(self, claim: Claim, case: Case, partial: bool) -> Fate:
        finding, observations = claim
        if finding.root is not None:
            shown = observations or (not partial and self.boundary.is_ours(finding.root))
            return Fate.SHOWN if shown else Fate.BACKGROUND
        known = self.reasoner.network.alarms
        if case.header.watched or any(not o.chronic and o.key[1] not in known for o in observations):
            return Fate.SHOWN
        clears = self._ledger.totals.clears
        return fate_of_strays(finding, observations, self.learner, settled=case.settled, clears=clears)

    def _review_stale(self) -> None:
        for name in self._tracker.stale:
            if name in self._ledger.records:
                self._ledger.review(name, self.now)
        self._tracker.stale.clear()

    def _effects(self) -> list[Effect]:
        for name, closes in self._ledger.deadlines():
            heappush(self._reviews, (closes, name))
        effects, self._ledger.effects = self._ledger.effects, []
        return effects

    def _sweep(self) -> None:
        """Forget what no case or incident can still need."""
        self._counters.sweep = self.now + 6 * self.settings.window
        self._tracker.sweep(self._docket.cases.__contains__)
        self._docket.ties.sweep()
        hints = [hint for hint in self.reasoner.hints if hint.until + self.settings.memory > self.now]
        self._writer.hints |= hints != self.reasoner.hints
        self.reasoner.hints = hints

    def _restore(self, stored: Stored) -> None:
        self.reasoner.hints = stored.hints
        self.reasoner.management.restore(stored.beliefs)
        self._ledger.totals, self._ledger.latest = stored.counters.book, stored.latest
        members: dict[str, list[Observation]] = {}
        for observation in stored.observations:
            self._tracker.admit(observation)
            members.setdefault(observation.incident, []).append(observation)
        self._docket.restore(stored.headers, stored.observations)
        for record in stored.records:
            self._ledger.restore(record, members.get(record.incident.id, ()))
            if case := self._docket.cases.get(record.case):
                case.incidents.append(record.incident.id)
                if record.incident.partial:  # whoever was to repeat its summons is gone
                    self._docket.schedule(case, min(case.header.due, self.now))
        for case in self._docket.cases.values():
            self._docket.ties.add(self.boundary.ties(case.header.anchors), case, case.header.last)
        self._effects()
