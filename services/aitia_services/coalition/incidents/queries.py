"""Reading incidents, as far as the caller may see them."""

import math
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from aitia.errors import InputError
from aitia_api.v1 import incident_pb2 as pb
from aitia_api.v1.diagnosis_pb2 import Diagnosis
from aitia_services.coalition.incidents.store import searchable
from aitia_services.coalition.incidents.tables import COUNTER, INCIDENTS, PARTS, REVISIONS, TRANSCRIPTS
from aitia_services.runtime import incident_wire as wire
from aitia_services.runtime import visibility
from aitia_services.runtime.access import Caller
from aitia_services.runtime.database import Cursor, execute
from aitia_services.runtime.domains import agent_name
from aitia_services.runtime.wire import MAX_REVISION, page_size

_MAX_SEARCH = 200
_REVISIONS_AT_ONCE = 200
_KEPT_BYTES = 1000  # the query of a longer request is not cached, as one may be megabytes

_I, _R = INCIDENTS.c, REVISIONS.c
_LAST = sa.select(COUNTER.c.last)
_AFTER = (
    sa.select(_R.body)
    .where(_R.sequence > sa.bindparam("after"))
    .order_by(_R.sequence)
    .limit(_REVISIONS_AT_ONCE)
)
_NAME = sa.bindparam("name", type_=sa.Text)
_WHOLE = sa.func.coalesce(
    sa.select(_I.id).where(_I.id == _NAME).scalar_subquery(),
    sa.select(PARTS.c.head).where(PARTS.c.id == _NAME).scalar_subquery(),
)
_REVISIONS = (
    sa.select(_R.body)
    .where(_R.id == _WHOLE, _R.revision < sa.bindparam("before"))
    .order_by(_R.revision.desc())
    .limit(sa.bindparam("most"))
)


def visible(caller: Caller, incident: pb.Incident) -> pb.Incident | None:
    """A token for some of its domains gets no cause that lies inside another."""
    if caller.domains is None:
        return incident
    if not caller.sees(*incident.domains):
        return None
    if not all(map(caller.sees, incident.domains)):
        del incident.causes[1:]
        first, owner = incident.causes[0], incident.domains[0]
        if not caller.sees(owner) and not any(f"({first.resource_id})" in name for name in incident.shared):
            first.cause, first.resource, first.resource_id = "domain_fault", owner, f"domain:{owner}"
            first.action = ""
        if not caller.sees(owner):
            del incident.shared[:]
            incident.source = ""
    return incident


def last_sequence(connection: sa.Connection) -> int:
    return int(execute(connection, _LAST, {}).fetchall()[0][0])


def after(sequence: int, connection: sa.Connection) -> list[pb.Incident]:
    return _incidents(execute(connection, _AFTER, {"after": sequence}))


def revisions(name: str, before: int, limit: int | None, connection: sa.Connection) -> list[pb.Incident]:
    """Newest first. The id of a domain's share leads to the whole."""
    if not name.isprintable():
        return []
    bounds = {"before": min(before or MAX_REVISION, MAX_REVISION), "most": limit or _REVISIONS_AT_ONCE}
    return _incidents(execute(connection, _REVISIONS, {"name": name, **bounds}))


def _incidents(found: Cursor) -> list[pb.Incident]:
    return [pb.Incident.FromString(body) for (body,) in found.fetchall()]


def transcript(caller: Caller, name: str, connection: sa.Connection) -> pb.Transcript | None:
    body = connection.scalar(sa.select(TRANSCRIPTS.c.body).where(TRANSCRIPTS.c.id == name))
    if body is None:
        return None
    whole = pb.Transcript.FromString(body)
    shown = visibility.visible(caller, Diagnosis(participants=whole.participants, transcript=whole.entries))
    return pb.Transcript(
        id=name, participants=shown.participants, missing=whole.missing, entries=shown.transcript
    )


def page(
    caller: Caller, request: pb.ListIncidentsRequest, connection: sa.Connection
) -> pb.ListIncidentsResponse:
    response = pb.ListIncidentsResponse(sequence=last_sequence(connection))
    asked = request.SerializeToString()
    build = _page_query if len(asked) <= _KEPT_BYTES else _page_query.__wrapped__
    query, size = build(caller.domains, asked)
    rows = connection.execute(query).all()
    for _, _, body in rows[:size]:
        incident = response.incidents.add()
        incident.MergeFromString(body)
        if visible(caller, incident) is None:
            del response.incidents[-1]
    if len(rows) > size:
        response.next_page_token = f"{rows[size - 1].start!r}_{rows[size - 1].id}"
    return response


@lru_cache(64)
def _page_query(domains: frozenset[str] | None, asked: bytes) -> tuple[sa.Select[float, str, bytes], int]:
    """Dashboards ask the same again and again, and building a query takes longer than running it."""
    request = pb.ListIncidentsRequest.FromString(asked)
    size = page_size(request.page_size)
    body = sa.select(_R.body).where(_R.sequence == _I.sequence).scalar_subquery()
    query = sa.select(_I.start, _I.id, body).where(*_conditions(domains, request))
    return query.order_by(_I.start.desc(), _I.id.desc()).limit(size + 1), size


def _in_domain(domain: str) -> sa.ColumnElement[bool]:
    # LIKE would ignore the case in SQLite, and so take one domain for another.
    return sa.func.replace(_I.domains, f" {domain} ".replace("\0", "/"), "") != _I.domains


def _conditions(domains: frozenset[str] | None, request: pb.ListIncidentsRequest) -> list[Any]:
    if len(request.search) > _MAX_SEARCH:
        raise InputError(f"a search is at most {_MAX_SEARCH} characters")
    found: list[Any] = [_I.state.in_(sorted(set(request.states)) or wire.STANDING)]
    found += [_I.words.contains(word, autoescape=True) for word in searchable(request.search).split()]
    if request.domain:
        found.append(_in_domain(agent_name(request.domain)))
    if request.cause:
        found.append(_I.cause == searchable(request.cause))
    if domains is not None:
        found.append(sa.or_(sa.false(), *map(_in_domain, sorted(domains))))
        if request.cause or request.search.strip():  # or a hit would give away what `visible` hides
            found.append(_I.owner.in_(domains))
    if request.HasField("since"):
        found.append(_I.start >= wire.seconds(request.since))
    if request.HasField("until"):
        found.append(_I.start < wire.seconds(request.until))
    if request.HasField("partial"):
        found.append(_I.partial == request.partial)
    if request.HasField("planned"):
        found.append(_I.planned == request.planned)
    if request.HasField("surprising"):
        found.append(_I.surprising == request.surprising)
    if request.page_token:
        found.append(sa.tuple_(_I.start, _I.id) < _position(request.page_token))
    return found


def _position(token: str) -> tuple[float, str]:
    start, _, name = token.partition("_")
    try:
        if name and name.isprintable() and math.isfinite(float(start)):
            return float(start), name
    except ValueError:
        pass
    raise InputError("page_token is not one that this service gave")
