"""The lifecycle's changes as observations: each onset of a condition, and how long it stayed up."""

from collections.abc import Callable
from math import inf

from aitia.alarms.conditions import Change, ConditionKey, Event
from aitia.incidents.cases import Case, Observation
from aitia.incidents.ledger import Ledger
from aitia.incidents.reasoner import Reasoner
from aitia.incidents.records import UNEXPLAINED, Settings
from aitia.incidents.storage import Counters


class Tracker:
    def __init__(
        self,
        reasoner: Reasoner,
        ledger: Ledger,
        counters: Counters,
        settings: Settings,
        touch: Callable[[Observation], None],
    ):
        """`touch` is told of each observation that changes."""
        self._reasoner, self._ledger, self._counters = reasoner, ledger, counters
        self._settings, self._touch = settings, touch
        self.observations: dict[int, Observation] = {}
        self.newest: dict[ConditionKey, Observation] = {}
        self.stale: dict[str, None] = {}  # incidents whose alarms have cleared or come back

    def observe(self, change: Change, case: Case | None) -> Observation | None:
        """Returns the onset that a change is, if any. `case` holds the condition's last one, and is open."""
        last, event, window = self.newest.get(change.condition.key), change.event, self._settings.window
        recent = case and not case.header.watched and change.time - case.header.start <= 4 * window
        if event is Event.RENEWED:
            return None if recent else self._renew(last, change)
        if event is Event.OPENED or (event is Event.RERAISED and not recent):
            return self._begin(change)
        if last and event is Event.UPDATED:
            self._update(last, change)
        elif last and (event is not Event.CLOSED or last.raised):
            self._toggle(last, change)
        return None

    def admit(self, observation: Observation) -> None:
        observation.node = self._reasoner.alarm(observation.key[0], observation.key[1], observation.device)
        self.observations[observation.serial] = self.newest[observation.key] = observation
        self._note(observation)

    def sweep(self, is_open: Callable[[int], bool]) -> None:
        """Forget what no incident, and no case that `is_open`, can still need."""
        for serial, observation in list(self.observations.items()):
            newest = self.newest.get(observation.key) is observation
            spent = observation.expires <= self._counters.now or (not newest and observation.raised)
            if spent and not observation.incident and not is_open(observation.case):
                del self.observations[serial]
                self._touch(observation)
                if newest:
                    del self.newest[observation.key]

    def _begin(self, change: Change) -> Observation:
        condition = change.condition
        self._counters.observations += 1
        observation = Observation(
            self._counters.observations,
            condition.key,
            condition.device,
            condition.severity,
            change.time,
            condition.chronic,
            condition.planned,
        )
        self.admit(observation)
        self._touch(observation)
        return observation

    def _renew(self, old: Observation | None, change: Change) -> Observation:
        """A second raise with no clear between is weighed afresh.

        If it is a reminder, the old fault has stood until now and explains it again.
        """
        repeated, clears = bool(old and old.raised), self._ledger.totals.clears
        if old and repeated:
            reminder = clears or change.time - old.time <= self._settings.memory
            old.cleared = change.time if reminder else old.time + 2 * self._settings.window
            self._altered(old)
        new = self._begin(change)
        new.repeated, new.chronic = repeated, new.chronic and clears
        return new

    def _update(self, observation: Observation, change: Change) -> None:
        observation.severity = change.condition.severity
        # A fault that lasts a day is still a fault, but a stray alarm that does is just chronic.
        record = self._ledger.records.get(observation.incident)
        over = change.condition.chronic and (record is None or record.label[0] == UNEXPLAINED)
        if over and observation.raised and change.time > observation.time:
            observation.cleared = change.time
        self._altered(observation)

    def _toggle(self, observation: Observation, change: Change) -> None:
        """It has cleared, or is up again."""
        observation.cleared = inf if change.event is Event.RERAISED else change.time
        if change.time > observation.time and not self._ledger.totals.clears:
            self._ledger.totals.clears = True
            for other in self.newest.values():
                self._note(other)
        self._note(observation)
        self._altered(observation)

    def _altered(self, observation: Observation) -> None:
        observation.expires = inf if observation.raised else self._counters.now + 6 * self._settings.window
        self._touch(observation)
        if observation.incident:
            self.stale[observation.incident] = None

    def _note(self, observation: Observation) -> None:
        """In a feed that never clears, an alarm is soon free to be raised again."""
        lapses = inf if self._ledger.totals.clears else observation.time + 2 * self._settings.window
        self._reasoner.note(observation.node, observation.time, min(observation.cleared, lapses))
