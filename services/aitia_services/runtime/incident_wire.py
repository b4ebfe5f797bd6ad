"""Incidents as protobuf and as JSON, for the agents and the manager alike."""

from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from msgspec.structs import asdict, replace

from aitia.alarms.times import LATEST, iso
from aitia.argumentation.evidence import alias
from aitia.errors import InputError
from aitia.incidents.records import Cause, Event, Incident, State, Summons
from aitia_api.v1 import incident_pb2 as pb

STATES = {state: pb.IncidentState.Value(f"INCIDENT_STATE_{state.name}") for state in State}
EVENTS = {event: pb.IncidentEvent.Value(f"INCIDENT_EVENT_{event.name}") for event in Event}
STATE_OF = {number: state for state, number in STATES.items()}
EVENT_OF = {number: event for event, number in EVENTS.items()}
STANDING = (pb.INCIDENT_STATE_OPEN, pb.INCIDENT_STATE_CLOSED)

_PLAIN = ("id", "revision", "alarm_count", "provisional", "planned", "partial", "method", "follows")
_BOUNDARY = ("origin", "source")


class Versioned(Incident, frozen=True, kw_only=True):
    """An agent's incident, with the version of the probabilities that served when it was revised."""

    model_version: int = 0


def versioned(incident: Incident, version: int) -> Versioned:
    return replace(Versioned(**asdict(incident)), model_version=version)


def fault_alias(cause: str, resource: str) -> str:
    """Lets a domain know a fault of its own without being told of another's."""
    return alias(f"{cause} {resource}".casefold())


def stamp(time: float) -> Timestamp:
    whole, micros = divmod(round(time * 1e6), 10**6)
    return Timestamp(seconds=whole, nanos=micros * 1000)


def seconds(time: Timestamp) -> float:
    return time.seconds + time.nanos / 1e9


def checked_seconds(time: Timestamp) -> float:
    if not 0 <= (value := seconds(time)) < LATEST:
        raise InputError(f"the time {time.seconds} is not between the years 1970 and 2200")
    return value


def put_incident(incident: Incident) -> pb.Incident:
    """All but its alarms and what it affects."""
    version = incident.model_version if isinstance(incident, Versioned) else 0
    return pb.Incident(
        model_versions=dict.fromkeys(incident.domains[:1], version) if version else None,
        state=STATES[incident.state],
        start_time=stamp(incident.start),
        end_time=None if incident.end is None else stamp(incident.end),
        causes=[
            pb.IncidentCause(
                cause=c.cause,
                resource=c.resource,
                probability=c.probability,
                resource_id=c.resource_id,
                action=c.action,
            )
            for c in incident.causes
        ],
        domains=incident.domains,
        shared=incident.shared,
        **{name: getattr(incident, name) for name in _PLAIN + _BOUNDARY},
    )


def get_incident(message: pb.Incident) -> Incident:
    return Incident(
        state=STATE_OF[message.state],
        start=seconds(message.start_time),
        end=seconds(message.end_time) if message.HasField("end_time") else None,
        causes=tuple(
            Cause(c.cause, c.resource, c.probability, c.resource_id, c.action) for c in message.causes
        ),
        domains=tuple(message.domains),
        shared=tuple(message.shared),
        **{name: getattr(message, name) for name in _PLAIN + _BOUNDARY},
    )


def put_summons(summons: Summons) -> pb.Summons:
    return pb.Summons(case_id=summons.case, subject=summons.subject)


def as_json(message: pb.Incident) -> dict[str, Any]:
    """As `aitia diagnose --json` prints it, with the domains' shares in place of their alarms."""
    data = get_incident(message).as_json()
    del data["alarms"], data["affected"]
    return data | {
        "event": EVENT_OF[message.event],
        "other": message.other,
        "recorded": message.recorded,
        "surprising": message.surprising,
        "model_versions": dict(message.model_versions),
        "sequence": message.sequence,
        "updated": iso(seconds(message.update_time)),
        "parts": [{"domain": p.domain, "id": p.id, "alarm_count": p.alarm_count} for p in message.parts],
    }
