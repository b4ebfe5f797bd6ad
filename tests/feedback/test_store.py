from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.coalition import store as manager
from aitia_services.coalition.feedback import store as verdicts
from aitia_services.runtime.feedback_wire import as_json, read_feedback
from aitia_services.runtime.learning import store
from aitia_services.runtime.tables import METADATA


@contextmanager
def tables():
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        METADATA.create_all(connection)
        connection.exec_driver_sql("INSERT INTO model_state VALUES (0, 0, 0, 0)")
        yield connection
    engine.dispose()


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), max_size=12))
def test_the_latest_lesson_of_each_key_stands_in_any_order(arrivals):
    def body(key, time):
        return None if time % 3 == 0 else f"{key}{time}".encode()

    with tables() as connection:
        taken = [store.Lesson(key, time, body(key, time)) for key, time in arrivals]
        store.put_lessons(connection, taken)
        fresh = store.history(connection).fresh_verdicts
        store.put_lessons(connection, reversed(taken))
        latest = {body(*pair) for pair in dict(sorted(arrivals)).items()} - {None}
        assert {lesson for _, lesson in store.lessons(connection)} == latest
        assert store.history(connection).fresh_verdicts == fresh >= len(latest)


@given(st.text(), st.text(), st.sampled_from(pb.Verdict.values()), st.sampled_from(pb.FeedbackKind.values()))
def test_a_listed_verdict_can_be_sent_again(name, text, verdict, kind):
    given = pb.Feedback(id=name, kind=kind, verdict=verdict, cause=text, note=text, revision=3)
    listed = pb.Feedback(author="noc", sequence=4, agents=["west"])
    listed.MergeFrom(given)
    assert read_feedback(as_json(listed)) == given


def test_lessons_and_versions_stay_bounded_without_a_retraining(monkeypatch):
    monkeypatch.setattr(store, "MAX_LESSONS", 3)
    monkeypatch.setattr(store, "_LISTED", 2)
    with tables() as connection:
        store.begin("files", connection)
        for body in (b"model", None, None, None, None):
            state = store.State(*connection.execute(store.STATE).one())
            store.add(state, store.Stored(0, 1, "files", body=body), pb.ModelVersion(), connection)
        store.put_lessons(connection, [store.Lesson(str(n), n, b"x") for n in range(1, 8)])
        while store.expire(connection, 0):
            pass
        assert connection.scalars(sa.text("SELECT given FROM lessons ORDER BY 1")).all() == [5, 6, 7]
        assert [n for n in range(1, 7) if store.stored(n, connection)] == [1, 2, 5, 6]


@pytest.mark.parametrize("judged_since", [False, True])
@pytest.mark.parametrize("prompt", [False, True])
def test_a_share_that_has_left_an_incident_keeps_only_a_verdict_of_its_own(judged_since, prompt):
    def judge(cause, *shares):
        lessons = [(name.split("-")[0], pb.Lesson(key=name, id=name, fault=cause)) for name in shares]
        verdicts.put([verdicts.Ruling(shares[0], pb.Feedback(cause=cause), [], lessons)], connection)
        if prompt:
            deliver()

    def deliver():
        sent, _ = verdicts.undelivered("east", connection)
        taken = [
            store.Lesson(it.key, it.update_time.ToMicroseconds(), it.fault.encode() or None) for it in sent
        ]
        store.put_lessons(connection, taken)
        verdicts.mark_delivered("east", sent, connection)

    with tables() as connection:
        manager.METADATA.create_all(connection)
        connection.execute(manager.VERDICT_COUNTER.insert(), {"last": 0})
        judge("mistaken", "west-1", "east-1")
        if judged_since:
            judge("its own", "east-1")
        judge("true", "west-1")
        deliver()
        assert [body for _, body in store.lessons(connection)] == [b"its own"] * judged_since
