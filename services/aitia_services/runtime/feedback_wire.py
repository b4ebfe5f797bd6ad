"""Verdicts and model versions as JSON, for HTTP, Kafka and the commands alike."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from aitia import documents
from aitia.errors import InputError, unknown
from aitia.names import fold
from aitia_api.v1 import feedback_pb2 as pb

MAX_VERDICTS = 1000  # in one transaction, since no diagnosis is stored while it lasts
VERDICTS: dict[int, str] = {
    pb.VERDICT_CONFIRMED: "confirmed",
    pb.VERDICT_CORRECTED: "corrected",
    pb.VERDICT_NO_FAULT: "no_fault",
}
KINDS: dict[int, str] = {pb.FEEDBACK_KIND_INCIDENT: "incident", pb.FEEDBACK_KIND_CASE: "case"}

_ENUMS = {"verdict": "VERDICT_", "kind": "FEEDBACK_KIND_", "state": "MODEL_STATE_"}
# "Correct" is left out: people write it both for "it was right" and for "change it".
_SYNONYMS = {"confirm": "confirmed", "correction": "corrected"}
_MANAGERS = {"author", "updatetime", "sequence", "diagnosedcause", "diagnosedresource", "agents", "awaited"}


class _Given(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    id: str | int = ""
    incident_id: str = ""
    case_id: str | int = ""
    kind: str = ""
    verdict: str = ""
    cause: str | int | float = ""
    resource: str = ""
    revision: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    note: str = ""


def _number(field: str, text: str, names: Mapping[int, str]) -> Any:
    word = fold(text).removeprefix(fold(_ENUMS[field]))
    numbers = {fold(name): number for number, name in names.items()} | {"": 0, "unspecified": 0}
    if (number := numbers.get(_SYNONYMS.get(word, word))) is None:
        raise unknown(field, text[:100], names.values())
    return number


def kind_of(text: str) -> Any:
    return _number("kind", text, KINDS)


def read_feedback(content: Any) -> pb.Feedback:
    """From JSON, or from a row of a table. What the manager sets is passed over, so a listing can be sent."""
    if not isinstance(content, dict):
        raise InputError('a verdict is an object, such as {"id": "west-12", "verdict": "confirmed"}')
    kept = {
        key: value for key, value in content.items() if value not in (None, "") and fold(key) not in _MANAGERS
    }
    given = documents.convert(kept, _Given)
    ids = {"": given.id, "incident": given.incident_id, "case": given.case_id}
    named = [(kind, str(name)) for kind, name in ids.items() if name != ""]
    if len(named) > 1:
        raise InputError("give one of id, incident_id and case_id")
    kind, name = named[0] if named else ("", "")
    return pb.Feedback(
        id=name,
        kind=kind_of(kind or given.kind),
        verdict=_number("verdict", given.verdict, VERDICTS),
        cause=str(given.cause),
        resource=given.resource,
        revision=given.revision,
        note=given.note,
    )


def as_json(message: Message) -> Any:
    """Protobuf's JSON, with words such as `confirmed` for its constants."""
    content = MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    return _worded(content)


def _worded(content: Any, key: str = "") -> Any:
    if isinstance(content, dict):
        return {name: _worded(value, name) for name, value in content.items()}
    if isinstance(content, list):
        return [_worded(value) for value in content]
    if key == "sequence":
        return int(content)
    return content.removeprefix(_ENUMS[key]).lower() if key in _ENUMS else content
