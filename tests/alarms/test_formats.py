import base64
import csv
import gzip
import io
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitia import documents
from aitia.alarms import intake, reading
from aitia.alarms.formats import alertmanager, rows
from aitia.alarms.lifecycle import Lifecycle
from aitia.alarms.mapping import Columns, Mapping
from aitia.alarms.records import Alarm
from aitia.alarms.resolver import Resolver
from aitia.alarms.times import Times
from aitia.errors import InputError, TooLarge
from aitia.names import composed
from aitia.tables import is_placeholder
from tests.alarms.windows import silence_known

NOON = datetime(2027, 3, 4, 12, tzinfo=UTC).timestamp()
UP, DOWN = "2027-03-04T12:00:00Z", "2027-03-04T12:01:00Z"
HEADER = "time,device,component,alarm,severity,state\n"
OWN = {
    "time": UP,
    "device": "r1",
    "component": "et0",
    "alarm": "LinkDown",
    "severity": "major",
    "state": "raise",
}
LABELS = {"alertname": "InterfaceDown", "instance": "r1", "ifName": "et0", "severity": "major"}
FIRING = {"status": "firing", "labels": LABELS, "startsAt": UP, "endsAt": "0001-01-01T00:00:00Z"}
TMF = {"id": 7, "alarmedObject": {"id": "r1"}, "probableCause": "link_down", "perceivedSeverity": "MAJOR"}


def ves(severity, last, **header):
    times = {"startEpochMicrosec": int(NOON * 1e6), "lastEpochMicrosec": int(last * 1e6)}
    return {
        "commonEventHeader": {"domain": "fault", "sourceName": "r1", "eventId": "e1", **times, **header},
        "faultFields": {"alarmCondition": "linkDown", "alarmInterfaceA": "et0", "eventSeverity": severity},
    }


def gpp(kind, last):
    header = ves("", last, domain="stndDefined", stndDefinedNamespace="3GPP-FaultSupervision")
    data = {
        "notificationType": kind,
        "alarmId": "1",
        "probableCause": "linkDown",
        "perceivedSeverity": "MAJOR",
    }
    return {"event": {"commonEventHeader": header["commonEventHeader"], "stndDefinedFields": {"data": data}}}


def cloud(number, time, **rest):
    return {"specversion": "1.0", "id": str(number), "source": "nms", "type": "x", "time": time, **rest}


def lines(*documents):
    return "\n".join(map(json.dumps, documents))


def parse(body, mapping=None, **options):
    return reading.parse((body if isinstance(body, str) else json.dumps(body)).encode(), mapping, **options)


ONE_MINUTE = {
    "csv": f"{HEADER}{DOWN},r1,et0,LinkDown,major,clear\n{UP},r1,et0,LinkDown,major,raise\n",
    "export": f"Report\n\nNE;Alarm Name;Level;Occurred On;Cleared On\nr1;linkDown;Major;{UP};{DOWN}\n",
    "traps": f"time,host,trap,severity\n{UP},r1,IF-MIB::linkDown,major\n{DOWN},r1,IF-MIB::linkUp,major\n",
    "json": [OWN, OWN | {"time": DOWN, "state": "clear"}],
    "json lines": lines(OWN | {"time": NOON}, OWN | {"time": (NOON + 60) * 1000, "state": "Cleared"}),
    "webhooks": lines({"alerts": [FIRING]}, {"alerts": [FIRING | {"status": "resolved", "endsAt": DOWN}]}),
    "tmf642": [
        {"eventType": "AlarmCreateEvent", "eventTime": UP, "event": {"alarm": TMF}},
        {"eventType": "AlarmDeleteEvent", "eventTime": DOWN, "event": {"alarm": {"id": "7"}}},
    ],
    "bare tmf642": TMF | {"alarmRaisedTime": UP, "alarmClearedTime": DOWN},
    "ves": {"eventList": [ves("MAJOR", NOON), ves("NORMAL", NOON + 60, eventId="e2")]},
    "3gpp": [gpp("notifyNewAlarm", NOON), gpp("notifyClearedAlarm", NOON + 60)],
    "cloudevents": [
        cloud(1, UP, subject="r1", type="LinkDown", data={"severity": "major"}),
        cloud(
            2,
            DOWN,
            data_base64=base64.b64encode(b'{"device":"r1","alarm":"LinkDown","state":"clear"}').decode(),
        ),
    ],
}


@pytest.mark.parametrize("name", ONE_MINUTE)
def test_every_format_tells_the_same_story(name):
    batch, lifecycle = parse(ONE_MINUTE[name]), Lifecycle()
    assert not batch.rejected
    list(intake.replay(batch, Resolver(), lifecycle))
    lifecycle.advance(NOON + 100)
    (c,) = lifecycle.conditions()
    assert (c.device, c.type, c.severity, c.since, c.cleared) == ("r1", "LinkDown", "major", NOON, NOON + 60)


def test_cloudevents_in_binary_mode():
    headers = {"Ce-SpecVersion": "1.0", "ce-id": "1", "ce_source": "nms", "ce_time": UP}
    (alarm,) = parse(TMF, headers=headers, received=5).alarms
    assert (alarm.time, alarm.message) == (NOON, "nms 1")
    assert parse("", headers=headers).ignored == {"tombstone": 1}


def test_records_that_are_no_alarms_are_counted():
    change = {
        "eventType": "AlarmAttributeValueChangeEvent",
        "event": {"alarm": {"id": 7, "isRootCause": True}},
    }
    beat = {"event": {"commonEventHeader": {"domain": "heartbeat"}}}
    batch = parse([change, beat, TMF | {"sourceSystemId": "aitia"}, {"labels": {"alertname": "Watchdog"}}])
    assert (batch.records, batch.alarms, batch.rejected, batch.ignored["heartbeat"]) == (4, [], [], 2)


def test_one_bad_record_costs_only_itself():
    good = f"{UP},r1,et0,LinkDown,major,raise\n"
    bad = [
        "soon,r1,,A,,raise",
        f"{UP},,,A,,raise",
        f"{UP},r1,,A,,maybe",
        "a,b",
        "2027-03-04 12:00,r1,,A,,raise",
    ]
    batch = parse(HEADER + good + "\n".join(bad) + "\n" + good)
    assert len(batch.alarms) == 2
    assert sorted((r.place, r.text) for r in batch.rejected) == [
        (f"line {n}", b) for n, b in enumerate(bad, 3)
    ]
    batch = parse(f"{json.dumps(OWN)}\n{{broken\n{json.dumps(OWN)}")
    assert (len(batch.alarms), [r.place for r in batch.rejected]) == (2, ["line 2"])
    batch = parse([OWN, 5, OWN | {"device": "x" * 2000}])
    assert (len(batch.alarms), [r.place for r in batch.rejected]) == (1, ["record 2", "record 3"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (HEADER + "2027-03-04 12:00,r1,,A,,raise", "line 2: .*no time zone.*--timezone"),
        (HEADER + "04/03/2027 12:00Z,r1,,A,,raise", "ambiguous.*--date-order"),
        (HEADER + "46450.5,r1,,A,,raise", "time_unit"),
        ("when,box,alarm\n1,2,3", "no column for time or device"),
        (json.dumps([OWN] * 3, indent=1)[:-30], "not valid JSON"),
        ("[" * 100_000, "nested deeper"),
        ("<alarms/>", "not alarm records"),
    ],
    ids=range(7),
)
def test_an_unusable_input_says_why(body, message):
    with pytest.raises(InputError, match=message):
        parse(body)


def test_a_body_past_the_limit_is_refused_even_if_it_packs_small():
    with pytest.raises(TooLarge):
        reading.parse(gzip.compress(b" " * (reading.MAX_MESSAGE_BYTES + 1), 1))


@pytest.mark.parametrize(
    "text",
    [
        *("2027-03-04 13:00", "2027-03-04T07:00:00.000000000-05:00", "04/03/2027 13:00:00", "4.3.27 13:00"),
        *("4 March 2027 1:00 PM", "Thu Mar  4 13:00:00 CET 2027", "2027/03/04 14:00 GMT+2", "20270304130000"),
        *("2027-03-04 12:00:00 UTC", f"{NOON:.0f}", f"{NOON * 1e3:.0f}", f"{NOON * 1e9:.0f}"),
    ],
)
def test_spellings_of_one_time(text):
    assert Times("Europe/Paris", "day-first").read(text) == NOON


@pytest.mark.parametrize(
    "text", ["13:00", "Mar 4 13:00", "2027-03-04 13:00 PST", "1.80416E+09", "nan", True, -1]
)
def test_what_would_need_a_guess_is_refused(text):
    with pytest.raises(InputError):
        Times("Europe/Paris").read(text)


def test_a_column_map_and_a_date_that_settles_the_order():
    mapping = Mapping(timezone="UTC", columns=Columns(device="Box", alarm="What"))
    batch = parse("Date,Time,Box,What\n03/04/2027,12:00,r1,A\n03/25/2027,12:00,r1,A", mapping)
    assert [alarm.time for alarm in batch.alarms] == [NOON, NOON + 21 * 86_400]


def test_a_zone_may_be_typed_loosely_but_not_abbreviated():
    assert Times("america/new york").read("2027-03-04 07:00") == NOON
    assert Times("utc+1").read("2027-03-04 13:00") == NOON
    for abbreviation in "CEST", "cest":
        with pytest.raises(InputError, match="name a place"):
            Times(abbreviation)


@pytest.mark.parametrize("step", [1, -1])
def test_the_hour_that_comes_twice_keeps_its_order(step):
    paris = ZoneInfo("Europe/Paris")
    times = [datetime(2026, 10, 24, 23, tzinfo=UTC).timestamp() + 600 * n for n in range(24)][::step]
    local = {time: f"{datetime.fromtimestamp(time, paris):%F %T}" for time in times}
    table = "".join(f"{local[time]},{local.get(time + 1200, '')},r1,LinkDown\n" for time in times)
    batch = reading.parse(f"time,end,device,alarm\n{table}".encode(), Mapping(timezone="Europe/Paris"))
    assert [alarm.time for alarm in batch.alarms] == times
    assert {alarm.end - alarm.time for alarm in batch.alarms if alarm.end} == {1200}


@pytest.mark.parametrize(
    "minutes",
    [
        [-40, -10, 20, 50, 65, 105, 130],  # 02:45 is nearer to 02:05 the first time round
        [160, 130, 105, 70, 55, 10, -10],
        [-60, -20, -45, 25, 10, 40],  # in the order of arrival, where a step back is only a delay
    ],
)
def test_sparse_records_are_placed_in_the_hour_that_comes_twice(minutes):
    times = [datetime(2026, 10, 25, tzinfo=UTC).timestamp() + 60 * minute for minute in minutes]
    local = [f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Paris')):%F %T}" for time in times]
    assert [*map(Times("Europe/Paris").read, local)] == times


def test_an_end_in_the_hour_that_comes_twice_follows_its_start():
    start, end = "2026-10-25 02:40", "2026-10-25 02:20"
    plan = {"timezone": "Europe/Paris", "maintenance": [{"start": start, "end": end, "devices": ["r1"]}]}
    mapping = documents.convert(plan, Mapping)
    (window,) = Resolver(None, mapping).maintenance()
    record = {
        "alarmedObject": "r1",
        "probableCause": "LOS",
        "alarmRaisedTime": start,
        "alarmClearedTime": end,
    }
    (alarm,) = reading.parse(json.dumps(record).encode(), mapping).alarms
    assert (window.end - window.start, alarm.end) == (2400, alarm.time + 2400)


def test_truncation_makes_silence_unknown_until_a_whole_payload():
    lifecycle, resolver = Lifecycle(), Resolver()
    group = {"groupKey": "g", "groupLabels": {"instance": "r1"}, "alerts": [FIRING]}
    for now, truncated in ((NOON + 10, 3), (NOON + 20, 0)):
        intake.take(parse(group | {"truncatedAlerts": truncated}, received=now), resolver, lifecycle, now)
        assert silence_known(lifecycle, "port:r1:et5", "r1", "LinkDown", now + 1) == (not truncated)
        assert silence_known(lifecycle, "port:r2:et5", "r2", "LinkDown", now + 1)


def test_reconciling_touches_only_its_own_feed():
    lifecycle, resolver = Lifecycle(), Resolver()
    other = FIRING | {"labels": LABELS | {"instance": "r2"}}
    intake.take(parse([FIRING, TMF], received=NOON), resolver, lifecycle, NOON)
    intake.take(parse([other], feed="second"), resolver, lifecycle, NOON)
    batch = alertmanager.reconcile([], [], lifecycle.live_ids(), NOON + 5)
    intake.take(batch, resolver, lifecycle, NOON + 5)
    assert [c.resource for c in lifecycle.conditions() if c.cleared] == ["port:r1:et0"]


names = (
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=6)
    .map(composed)
    .map(str.strip)
    .filter(lambda name: name and not is_placeholder(name))
)


@given(
    st.lists(
        st.tuples(st.integers(0, 2**32), names, names, names, st.sampled_from(["raise", "clear"])), min_size=1
    )
)
def test_our_own_format_round_trips_by_every_path(fields):
    alarms = [Alarm(t, d, c, a, "minor", state) for t, d, c, a, state in sorted(fields)]
    objects = rows.to_objects(alarms)
    csv.writer(table := io.StringIO()).writerows([rows.HEADER, *(row.values() for row in objects)])
    assert parse(table.getvalue()).alarms == parse(objects).alarms == parse(lines(*objects)).alarms == alarms


JUNK = st.sampled_from([None, "", "x", -1, 1e300, True, [], [1], [{}], {}, {"a": []}])


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@given(st.data())
@pytest.mark.parametrize("name", ["json", "tmf642", "bare tmf642", "ves", "3gpp", "cloudevents", "webhooks"])
def test_no_field_of_a_payload_can_crash_the_intake(name, data):
    sample = {"groupLabels": LABELS, "truncatedAlerts": 1, "alerts": [FIRING]}
    document = json.loads(json.dumps(sample if name == "webhooks" else ONE_MINUTE[name]))
    for holder, key in data.draw(st.permutations(list(places(document))))[:2]:
        holder[key] = data.draw(JUNK)
    batch = parse([document, OWN] if isinstance(document, dict) else [*document, OWN])
    assert len(list(intake.replay(batch, Resolver(), Lifecycle()))) == len(batch.alarms) > 0


def test_the_public_payloads_all_read(shared):
    batches = {path.name: reading.read(path) for path in (shared / "alarms/events").glob("*.json*")}
    assert len(batches) == 9
    assert all(batch.alarms and not batch.rejected for batch in batches.values())
    for alarm in batches["alertmanager-0.25-lifecycle.jsonl"].alarms:
        assert alarm.key.endswith(alertmanager.fingerprint(alarm.labels))
    assert batches["tmf642-create.json"].alarms[0].key == batches["tmf642-delete.json"].alarms[0].key
    assert datetime.fromtimestamp(batches["ves4-fault-los.json"].alarms[0].time, UTC).year == 2016
