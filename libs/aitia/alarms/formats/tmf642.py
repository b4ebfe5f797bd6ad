"""TM Forum's Alarm Management API: events, and bare alarms."""

from aitia.alarms.formats.context import Context, Json, scalars, section, text
from aitia.alarms.records import Alarm, fold
from aitia.errors import InputError

OWN_SYSTEM = "aitia"  # the `sourceSystemId` of what is written back, which must not return as evidence
FIELDS = frozenset({"alarmedObject", "externalAlarmId", "alarmRaisedTime", "alarmClearedTime"})


def read_event(event: Json, context: Context) -> Alarm | None:
    body = section(event, "event")
    return read_alarm(section(body, "alarm") or body, context, event)


def read_alarm(alarm: Json, context: Context, event: Json | None = None) -> Alarm | None:
    event = event or {}
    if fold(text(alarm.get("sourceSystemId"))) == OWN_SYSTEM:
        context.ignore("written by Aitia")
        return None
    target = alarm.get("alarmedObject")
    device = text(target.get("name") or target.get("id") if isinstance(target, dict) else target)
    problem = text(alarm.get("specificProblem"))
    name = text(alarm.get("probableCause")) or problem
    kind = fold(text(event.get("eventType")) or context.envelope.type)
    partial = "change" in kind or "delete" in kind or "clear" in kind
    if not partial:
        device, name = device or context.envelope.subject, name or text(alarm.get("alarmType"))
    identity = text(alarm.get("id")) or text(alarm.get("externalAlarmId"))
    severity, state = text(alarm.get("perceivedSeverity")), fold(text(alarm.get("state")))
    raised, cleared = alarm.get("alarmRaisedTime"), alarm.get("alarmClearedTime")
    over = bool(cleared) or "delete" in kind or "clear" in kind or context.states.get(state) == "clear"
    over = over or fold(severity) in context.clearing
    if not (device and name):
        if not identity or not (partial or over or state == "updated"):
            raise InputError(
                "the alarm has no `probableCause`" if device else "the alarm has no `alarmedObject`"
            )
        if not (over or severity):
            context.ignore("no change of state or severity")
            return None
        device, raised = "", None
    changed = (alarm.get("alarmChangedTime"), event.get("eventTime"), alarm.get("alarmReportingTime"))
    result = Alarm(
        context.time(raised, *changed),
        device,
        "",
        name,
        severity,
        qualifier=problem if fold(problem) != fold(name) else "",
        key=identity and f"tmf642/{context.feed}/{identity}",
        message=text(event.get("eventId")),
        planned=fold(text(alarm.get("plannedOutageIndicator"))) in ("outofservice", "true", "planned"),
        labels=scalars(alarm) | ({"host": text(target.get("id"))} if isinstance(target, dict) else {}),
    )
    if over:
        end = context.time(cleared, *changed, start=result.time if raised else None)
        if raised and end >= result.time:
            result.end = end
        else:
            result.state, result.time = "clear", max(end, result.time) if raised else end
    return result
