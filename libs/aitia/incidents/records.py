"""What a correlator tells its driver. Times are seconds since 1970, UTC."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, to_builtins

from aitia.alarms.times import iso

UNEXPLAINED = "unexplained"


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Seconds."""

    first_answer: float = 3  # from a case's first alarm to its provisional answer
    cadence: float = 9  # the longest that further alarms wait for a revision
    window: float = 300  # alarms further apart than this start separate cases
    hold: float = 300  # an incident closes this long after its alarms have cleared
    memory: float = 7200  # the longest that an uncleared fault is assumed to stand in later cases
    patience: float = 20  # how long a coalition is awaited before answering alone


class Cause(Struct, frozen=True):
    cause: str
    resource: str  # as people name it, such as `par1:lc0`
    probability: float
    resource_id: str = ""  # such as `card:par1:lc0`
    action: str = ""

    @property
    def name(self) -> str:
        """In words, such as `card failure at par1:lc0`."""
        return self.cause.replace("_", " ") + (f" at {self.resource}" if self.resource else "")


class Symptom(Struct, frozen=True, gc=False):
    """An alarm condition that an incident accounts for."""

    resource: str
    type: str
    qualifier: str
    device: str
    severity: str
    since: float


class State(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    MERGED = "merged"
    RETRACTED = "retracted"


class Event(StrEnum):
    OPENED = "opened"
    SPLIT = "split"  # opened with alarms of the `other` incident, which goes on
    REVISED = "revised"
    MERGED = "merged"  # into the `other` incident
    RETRACTED = "retracted"
    CLOSED = "closed"


# None is an incident that does not exist yet. Every state but OPEN is final.
TRANSITIONS: dict[tuple[State | None, Event], State] = {
    (None, Event.OPENED): State.OPEN,
    (None, Event.SPLIT): State.OPEN,
    (State.OPEN, Event.REVISED): State.OPEN,
    (State.OPEN, Event.MERGED): State.MERGED,
    (State.OPEN, Event.RETRACTED): State.RETRACTED,
    (State.OPEN, Event.CLOSED): State.CLOSED,
}


def after(state: State | None, event: Event) -> State:
    try:
        return TRANSITIONS[state, event]
    except KeyError:
        raise RuntimeError(f"an incident that is {state or 'not yet open'} cannot be {event}") from None


class Incident(Struct, frozen=True, kw_only=True):
    id: str
    revision: int = 0
    state: State = State.OPEN
    start: float
    end: float | None = None  # when most of its alarms had cleared
    causes: tuple[Cause, ...]  # the chosen one, then its alternatives
    alarms: tuple[Symptom, ...] = ()
    alarm_count: int = 0  # stays when `alarms` is withheld
    affected: dict[str, tuple[str, ...]] = {}  # a state, such as "dead": the resource ids in it
    provisional: bool = True  # more alarms may come
    planned: bool = False
    partial: bool = False  # a neighbour's view is missing
    method: str = "approximate"
    follows: str = ""  # an earlier incident with the same cause
    domains: tuple[str, ...] = ()  # the domain that holds it first
    shared: tuple[str, ...] = ()  # the boundary variables that it turns on
    # Set when the cause lies in another domain, which holds the incident proper: see `combine`.
    origin: str = ""
    source: str = ""  # the boundary variable by which it arrives

    def as_json(self) -> dict[str, Any]:
        """Plain data, with times in ISO 8601."""
        data: dict[str, Any] = to_builtins(self)
        for alarm in data["alarms"]:
            alarm["since"] = iso(alarm["since"])
        return data | {"start": iso(self.start), "end": None if self.end is None else iso(self.end)}


class Effect(Struct, frozen=True):
    """Store `incident` under its id, replacing any lower revision, and announce it."""

    event: Event
    time: float
    incident: Incident
    other: str = ""


class Summons(Struct, frozen=True):
    """A suspect touches a boundary. Run `Dialogue(case, members, subject=subject)` among the agents."""

    case: str
    subject: str
