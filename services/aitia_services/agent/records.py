"""Reports as they come in Kafka records: JSON or protobuf, bare or as CloudEvents in either mode."""

from typing import Any

import msgspec

from aitia import documents
from aitia.alarms.times import Times
from aitia.files import decode
from aitia_api.v1.agent_pb2 import Report
from aitia_services.runtime.kafka.consumer import Record
from aitia_services.runtime.kafka.contents import Contents

CONTENTS = Contents(Report, (b"\x0a", b"\x12"))  # the tags of case_id and readings
_CAMEL_CASE = {"caseId": "case_id", "observeTime": "observe_time"}  # as protobuf's own JSON spells them


class _Report(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    readings: dict[str, str | bool | int | float | None]
    case_id: str | int = ""
    source: str = ""
    observe_time: str | float | None = None


def reports(item: Any, record: Record) -> list[Report]:
    """One report, unless the item is a CloudEvent with a list in it."""
    found = [part if isinstance(part, Report) else _from_json(part) for part in CONTENTS.unwrapped(item)]
    for report in found:
        report.case_id = report.case_id or decode(record.key)
    return found


def _from_json(item: Any) -> Report:
    if isinstance(item, dict):
        item = {_CAMEL_CASE.get(key, key): value for key, value in item.items()}
    given = documents.convert(item, _Report)
    readings = {name: _text(value) for name, value in given.readings.items()}
    report = Report(case_id=str(given.case_id), readings=readings, source=given.source)
    if given.observe_time:
        report.observe_time.FromMicroseconds(round(Times().read(given.observe_time) * 1e6))
    return report


def _text(value: str | float | None) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
