"""The forms that a report may take in a Kafka record."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aitia.errors import InputError
from aitia_api.v1.agent_pb2 import Report
from aitia_services.agent import records
from aitia_services.runtime.kafka.consumer import Record

PLAIN = {"case_id": "c", "readings": {"los": "yes", "volt": 47.5}}
REPORT = Report(case_id="c", readings={"los": "yes", "volt": "47.5"})
EVENT = {"specversion": "1.0", "id": "1", "source": "noc", "type": "finding"}


def read(value, content_type=b"", key=b""):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    record = Record(value, key, {"content-type": content_type}, 0, 0, 0)
    return [report for item in records.CONTENTS.items(record) for report in records.reports(item, record)]


@pytest.mark.parametrize(
    "form",
    [
        (PLAIN,),
        ([PLAIN], b"application/json; charset=utf-8"),
        (b"\xef\xbb\xbf\n" + json.dumps(PLAIN).encode(),),
        ({"caseId": "c", "readings": PLAIN["readings"]},),
        ({"readings": PLAIN["readings"]}, b"", b"c"),
        (REPORT.SerializeToString(), b"application/x-protobuf"),
        (EVENT | {"data": PLAIN}, b"application/cloudevents+json"),
        ([EVENT | {"data": [PLAIN]}], b"application/cloudevents-batch+json"),
        (EVENT | {"data_base64": base64.b64encode(REPORT.SerializeToString()).decode()},),
    ],
)
def test_every_form_gives_the_same_report(form):
    assert read(*form) == [REPORT]


def test_protobuf_needs_no_header_even_where_it_begins_like_json():
    for length in range(1, 201):
        report = Report(case_id="x" * length, readings={"los": "yes"})
        assert read(report.SerializeToString()) == [report]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"", "empty"),
        (b"los=yes", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ({"case_id": "c", "reading": {}}, "nearest is 'readings'"),
        (PLAIN | {"observe_time": "soon"}, "not a date"),
        (EVENT, "neither data"),
    ],
    ids=range(6),
)
def test_the_reason_names_the_cause(value, words):
    with pytest.raises(InputError, match=words):
        read(value)


_NAMES = st.sampled_from([*PLAIN, "observe_time", "source", "specversion", "data", "data_base64", "los"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=4),
)


@given(st.binary() | _JSON, st.sampled_from([b"", b"application/protobuf", b"\xff"]), st.binary(max_size=3))
def test_anything_else_is_bad_input_and_never_a_crash(value, content_type, key):
    try:
        reports = read(value, content_type, key)
    except InputError as error:
        assert error.reason
    else:
        assert all(isinstance(report, Report) for report in reports)


def test_a_record_past_a_limit_is_refused_whole():
    for value in (b" " * (2**24 + 1), [0] * 100_001, EVENT | {"data": [0] * 100_001}):
        with pytest.raises(InputError, match="the limit of"):
            read(value)
