"""Verdicts on cases, and the models that are learnt from them."""

import asyncio
import time
from contextlib import AsyncExitStack

import pytest
import sqlalchemy as sa
from grpc.aio import AioRpcError
from pytest import approx

import aitia
from aitia.argumentation import CaseAgent, Coalition, record
from aitia.errors import AitiaError, InputError
from aitia.learning import refitting
from aitia_api.client import Client
from aitia_api.v1 import coalition_pb2
from aitia_api.v1 import feedback_pb2 as pb
from aitia_services.agent.learning.cases import CaseLearner
from aitia_services.agent.store import MIGRATIONS, FindingStore
from aitia_services.coalition import store
from aitia_services.coalition.feedback import courier
from aitia_services.coalition.feedback import store as verdicts
from aitia_services.runtime import audit
from aitia_services.runtime.config import read_config
from aitia_services.runtime.learning import store as learning
from tests.argumentation.networks import probabilities
from tests.feedback import school
from tests.feedback.school import configure, diagnose, draw, history, retrain, roll_back, teach, verdict
from tests.live.noc import eventually
from tests.security.site import refusal
from tests.services.site import TRUTH, agent, fetch, serving

HOT = {"hot": ("heat", {"los": "no", "volt": "no", "battery": "no", "fan": "yes"})}


async def test_a_verdict_counts_once_and_a_changed_one_replaces_it(tmp_path, database_url):
    config = configure(tmp_path, database={"url": database_url})
    async with serving(config) as process, Client(process.host.address) as client:
        (diagnosis,) = await diagnose(client, HOT)
        assert diagnosis.causes[0].cause == "link"
        answers = await asyncio.gather(*(client.correct("hot", name) for name in ("heat", "HEAT", " heat")))
        assert sorted(answer.repeated for answer in answers) == [False, True, True]
        rack = (await school.trust(client))["rack"]
        assert {c.cause: (c.named, c.right, c.occurred) for c in rack.causes} == {
            "link": (1, 0, 0),
            "heat": (0, 0, 1),
        }
        await eventually(lambda: history(client, "rack"), lambda model: model.fresh_verdicts == 1)

        changed = await client.correct("hot", "link")
        assert changed.replaced and changed.feedback.verdict == pb.VERDICT_CONFIRMED
        rack = (await school.trust(client))["rack"]
        assert [(c.cause, c.named, c.right) for c in rack.causes] == [("link", 1, 1)]
        await client.give(pb.Feedback(id="hot", verdict=pb.VERDICT_NO_FAULT))
        listed = await client.feedback.ListFeedback(pb.ListFeedbackRequest())
        assert [(v.id, v.verdict) for v in listed.feedback] == [("hot", pb.VERDICT_NO_FAULT)]
        with pytest.raises(AioRpcError, match="to learn from, and there are 0"):
            await retrain(client, "rack")

        for given, code in [
            (pb.Feedback(id="cold", verdict=pb.VERDICT_CONFIRMED), "NOT_FOUND"),
            (pb.Feedback(id="hot", cause="heat", kind=pb.FEEDBACK_KIND_INCIDENT), "NOT_FOUND"),
            (pb.Feedback(id="hot", cause="heat", revision=2**32 - 1), "NOT_FOUND"),
            (pb.Feedback(id="hot", cause="ghosts"), "INVALID_ARGUMENT"),
            (pb.Feedback(id="hot", cause="heat", resource="fan 2"), "INVALID_ARGUMENT"),
            (pb.Feedback(id="hot", cause="heat", verdict=pb.VERDICT_CONFIRMED), "INVALID_ARGUMENT"),
            (pb.Feedback(id="hot", cause="heat", note="x" * 2001), "INVALID_ARGUMENT"),
            (pb.Feedback(id="hot"), "INVALID_ARGUMENT"),
            (pb.Feedback(id="h\0t", cause="heat"), "INVALID_ARGUMENT"),
        ]:
            assert await refusal(client.give(given)) == code, given
        assert (await verdict(client, "hot")).verdict == pb.VERDICT_NO_FAULT


async def test_a_wrong_agent_is_distrusted_mended_and_rolled_back(tmp_path):
    config = configure(tmp_path)
    async with serving(config) as process, Client(process.host.address) as client:
        (before,) = await diagnose(client, HOT)
        assert (before.model_versions["rack"], before.combination_version) == (1, 1)
        await teach(client, draw(40))
        assert (await retrain(client)).state == pb.MODEL_STATE_SERVING
        trust = await school.trust(client)
        assert trust["rack"].trust < 0.5 < trust["power"].trust
        assert trust["rack"].threshold > trust["power"].threshold
        mended = await retrain(client, "rack")
        assert (mended.version, mended.verdicts, mended.held_out) == (2, 40, 20)
        assert mended.loss < mended.loss_before
        assert await refusal(retrain(client, "rack")) == "FAILED_PRECONDITION"
        after = await client.diagnose("hot")
        assert after.causes[0].cause == "heat"

    async with serving(config) as process, Client(process.host.address) as client:
        (again,) = await diagnose(client, {"again": HOT["hot"]})
        assert probabilities(again) == approx(probabilities(after))
        assert (dict(again.model_versions), again.combination_version) == (
            {"radio": 1, "power": 1, "rack": 2},
            2,
        )
        assert await refusal(roll_back(client, "rack", 7)) == "FAILED_PRECONDITION"
        for name in ("rack", ""):
            model = await roll_back(client, name)
            assert (model.serving, model.paused) == (1, True)
        assert probabilities(await client.diagnose("again")) == approx(probabilities(before))
        assert (await client.get("again", 1)).model_versions["rack"] == 2
        assert (await roll_back(client, "rack", 2)).serving == 2

    aitia.save(TRUTH, tmp_path / "wrong.aitia")
    async with serving(config) as process, Client(process.host.address) as client:
        model = await history(client, "rack")
        assert (model.serving, model.fresh_verdicts, model.paused) == (3, 40, False)
        assert await refusal(roll_back(client, "rack", 2)) == "FAILED_PRECONDITION"


async def test_a_failed_or_worse_retraining_leaves_the_old_model_serving(tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("the private variable fan")

    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        (before,) = await diagnose(client, HOT)
        # The older verdicts are false, and the newest, which are held out, are true.
        dead = {"los": "yes", "volt": "yes", "battery": "yes", "fan": "no"}
        await teach(client, {f"false-{n}": ("heat", dead) for n in range(8)})
        await teach(client, {f"true-{n}": ("power", dead) for n in range(8)})
        with monkeypatch.context() as patch:
            patch.setattr(refitting, "refit", fail)
            failed = await retrain(client, "rack")
        assert failed.state == pb.MODEL_STATE_FAILED and "fan" not in failed.reason

        worse = await retrain(client, "power")
        assert worse.state == pb.MODEL_STATE_REJECTED and worse.loss > worse.loss_before
        (after,) = await diagnose(client, {"again": HOT["hot"]})
        assert after.causes == before.causes and set(after.model_versions.values()) == {1}
        assert await refusal(roll_back(client, "power", worse.version)) == "FAILED_PRECONDITION"
        metrics = (await asyncio.to_thread(fetch, f"{process.url}/metrics"))[1]
        assert 'aitia_retrainings_total{agent="rack",outcome="failed"} 1.0' in metrics


async def test_an_agent_that_was_down_learns_by_itself_and_tells_no_finding(tmp_path):
    config, cases = configure(tmp_path, learning={"after": 5}), draw(16)
    async with AsyncExitStack() as stack:
        manager = await stack.enter_async_context(serving(config, "coalition"))
        address = manager.host.address
        client = await stack.enter_async_context(Client(address))
        await stack.enter_async_context(
            serving(config, "agent", agents=["radio", "power"], remote={"coalition": address})
        )
        async with agent(config, "rack", address):
            await diagnose(client, cases)
        for case, (cause, _) in cases.items():
            await client.correct(case, cause)
        await eventually(lambda: verdict(client, case), lambda found: found.awaited == ["rack"])
        assert "not running" in (await history(client, "rack")).problem
        listed = await client.registry.ListAgents(coalition_pb2.ListAgentsRequest(health=True))
        assert [(a.name, a.reachable, a.discloses) for a in listed.agents] == [
            ("power", True, "likelihoods"),
            ("rack", False, ""),
            ("radio", True, "evidence"),
        ]
        async with agent(config, "rack", address):
            model = await eventually(lambda: history(client, "rack"), lambda model: model.serving == 2)
            assert model.versions[0].verdicts == 16
            await roll_back(client, "rack")
            await teach(client, draw(16, seed=1))
            await eventually(lambda: history(client, "rack"), lambda model: model.fresh_verdicts == 16)
            await asyncio.sleep(0.8)
            model = await history(client, "rack")
            assert (model.serving, model.fresh_verdicts) == (1, 16)
    sent = [line.message for line in audit.read(tmp_path / "data", "rack") if line.to == "manager"]
    assert sent and not any(b"fan" in message for message in sent)
    given = [line for line in audit.read(tmp_path / "data", audit.MANAGER_LOG) if "Give" in line.method]
    assert len(given) == 32


async def test_retention_keeps_verdicts_and_lessons_and_a_reused_id_starts_afresh(tmp_path):
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        cases, host = draw(16), process.host
        await teach(client, cases)
        await eventually(lambda: history(client, "rack"), lambda model: model.fresh_verdicts == 16)
        findings = FindingStore(host.database("agent-rack", "agent", MIGRATIONS), "rack")
        diagnoses = store.CoalitionStore(
            host.database("coalition", "coalition", store.MIGRATIONS), None, None
        )
        for each in (findings, diagnoses):
            assert await each.database.write(lambda c, each=each: each.expire(c, time.time() + 1)) == 16
        name, (cause, readings) = next(iter(cases.items()))
        assert (await verdict(client, name)).cause == cause
        await diagnose(client, {name: (cause, readings)})
        assert not (await verdict(client, name)).id
        assert not (await client.correct(name, cause)).repeated
        assert [(await retrain(client, who)).verdicts for who in ("rack", "")] == [17, 17]


async def test_a_version_that_cannot_be_read_gives_way_to_the_configured_model(tmp_path):
    config = configure(tmp_path)
    async with serving(config) as process, Client(process.host.address) as client:
        await teach(client, draw(16))
        assert (await retrain(client, "rack")).state == pb.MODEL_STATE_SERVING
        damage = sa.text("UPDATE model_versions SET body = x'00' WHERE version = 2")
        await process.host.database("agent-rack", "agent", MIGRATIONS).write(
            lambda c: c.execute(damage).close()
        )
    async with serving(config) as process, Client(process.host.address) as client:
        (diagnosis,) = await diagnose(client, HOT)
        assert diagnosis.model_versions["rack"] == 1 and not diagnosis.partial
        assert (await retrain(client, "rack")).state == pb.MODEL_STATE_SERVING


async def test_a_lesson_that_cannot_be_studied_holds_up_no_other(tmp_path, monkeypatch):
    study, cases = CaseLearner.study, draw(3)

    async def stumble(self, lessons):
        if any(lesson.id == "case-0-0" for lesson in lessons):
            raise KeyError("fan")
        return await study(self, lessons)

    monkeypatch.setattr(CaseLearner, "study", stumble)
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        await teach(client, cases)
        await eventually(lambda: history(client, "rack"), lambda model: model.fresh_verdicts == 2, 10)


async def test_a_case_that_no_agent_answered_takes_a_verdict(tmp_path):
    async with serving(configure(tmp_path), "coalition") as process, Client(process.host.address) as client:
        assert (await client.diagnose("dark")).partial
        answer = await client.confirm("dark")
        assert (answer.feedback.cause, answer.feedback.awaited) == ("unexplained", sorted(school.OBSERVES))


async def test_a_starting_combination_serves_as_the_first_version(tmp_path):
    config = configure(tmp_path, dialogue={"combination": "start.json"})
    with pytest.raises(InputError, match=r"start\.json"):
        read_config(config).content.dialogue.settings()
    agents = [
        CaseAgent(n, school.WRONG if n == "rack" else TRUTH, seen) for n, seen in school.OBSERVES.items()
    ]
    confirmed = [record.confirm(Coalition(agents).diagnose(readings), c) for c, readings in draw(40).values()]
    record.write(record.fit(confirmed), tmp_path / "start.json")
    async with serving(config) as process, Client(process.host.address) as client:
        assert (await school.trust(client))["rack"].trust < 0.5
        (diagnosis,) = await diagnose(client, HOT)
        assert diagnosis.combination_version == 1
        assert (
            probabilities(diagnosis)["heat"]
            > probabilities(Coalition(agents).diagnose(HOT["hot"][1]))["heat"]
        )


async def test_a_batch_is_one_transaction_in_which_the_later_verdict_stands(tmp_path, monkeypatch):
    transactions, put = [], verdicts.put
    monkeypatch.setattr(verdicts, "put", lambda *given: transactions.append(1) or put(*given))
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        a, b = cases = draw(2)
        await diagnose(client, cases)

        def give(*pairs):
            batch = pb.GiveFeedbackBatchRequest(feedback=[pb.Feedback(id=n, cause=c) for n, c in pairs])
            return client.feedback.GiveFeedbackBatch(batch)

        answer = await give((a, "link"), ("lost", "link"), (b, "heat"), (a, "power"), (b, "Heat"), (b, "?"))
        assert [bool(it.refusal) for it in answer.outcomes] == [False, True, False, False, False, True]
        _, _, _, replaced, repeated, _ = (it.stored for it in answer.outcomes)
        assert replaced.replaced and repeated.repeated and len(transactions) == 1
        await eventually(lambda: school.verdict(client, a), lambda verdict: not verdict.awaited)
        first = await client.feedback.ListFeedback(pb.ListFeedbackRequest(page_size=1))
        rest = await client.feedback.ListFeedback(pb.ListFeedbackRequest(page_token=first.next_page_token))
        listed = [(v.id, v.cause, v.sequence) for v in (*first.feedback, *rest.feedback)]
        assert listed == [(a, "power", 3), (b, "heat", 2)] and not rest.next_page_token
        assert (await school.trust(client))["rack"].verdicts == 2
        with pytest.raises(AioRpcError, match="limit of 1,000"):
            await give(*[(a, "link")] * 1001)


async def test_a_batch_that_changes_its_mind_counts_once_however_often_it_is_sent(tmp_path):
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        await diagnose(client, HOT)
        both = [pb.Feedback(id="hot", cause=cause) for cause in ("link", "heat")]
        for _ in range(2):
            await client.feedback.GiveFeedbackBatch(pb.GiveFeedbackBatchRequest(feedback=both))
            await eventually(lambda: verdict(client, "hot"), lambda found: not found.awaited)
            assert [(await history(client, who)).fresh_verdicts for who in ("rack", "")] == [1, 1]


async def test_an_agent_that_has_left_a_case_forgets_a_verdict_that_is_replaced(tmp_path, database_url):
    config = configure(tmp_path, database={"url": database_url})
    (tmp_path / "manager.yaml").write_text(config.read_text().replace("  rack:", "  # rack:"))
    async with AsyncExitStack() as stack:
        manager = await stack.enter_async_context(serving(tmp_path / "manager.yaml"))
        client = await stack.enter_async_context(Client(address := manager.host.address))

        async def lessons(rack):
            await eventually(lambda: verdict(client, "hot"), lambda found: not found.awaited)
            return await rack.host.database("agent-rack", "agent", MIGRATIONS).read(learning.lessons)

        async with agent(config, "rack", address) as rack:
            await diagnose(client, HOT)
        assert "rack" not in (await client.diagnose("hot")).participants
        async with agent(config, "rack", address) as rack:
            await client.give(pb.Feedback(id="hot", cause="power", revision=1))
            assert len(await lessons(rack)) == 1
            await client.give(pb.Feedback(id="hot", cause="power", note="a repeat"))
            assert (await client.correct("hot", "heat")).replaced
            assert not await lessons(rack)


async def test_a_verdict_from_before_the_column_of_taught_agents_can_be_replaced(tmp_path):
    config = configure(tmp_path)
    async with serving(config) as process, Client(process.host.address) as client:
        await teach(client, HOT)
        database = process.host.database("coalition", "coalition", store.MIGRATIONS)
        for step in ("ALTER TABLE verdicts DROP taught", "UPDATE coalition_version SET version_num = '0003'"):
            await database.write(lambda c, step=step: c.exec_driver_sql(step).close())
    async with serving(config) as process, Client(process.host.address) as client:
        assert (await client.correct("hot", "power")).replaced


async def test_an_agent_that_cannot_study_all_its_lessons_in_time_gets_a_few_at_once(tmp_path, monkeypatch):
    send = courier._teach

    async def slowly(request, stub):
        if len(request.lessons) > 10:
            raise AitiaError("the deadline has passed")
        await send(request, stub)

    monkeypatch.setattr(courier, "_teach", slowly)
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:
        await diagnose(client, cases := draw(12))
        given = [pb.Feedback(id=case, cause=cause) for case, (cause, _) in cases.items()]
        await client.feedback.GiveFeedbackBatch(pb.GiveFeedbackBatchRequest(feedback=given))
        await eventually(lambda: history(client, "rack"), lambda model: model.fresh_verdicts == 12, 10)
