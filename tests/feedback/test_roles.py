from contextlib import AsyncExitStack
from copy import deepcopy

from aitia_api.v1 import feedback_pb2 as pb
from aitia_api.v1.feedback_pb2_grpc import LearningServiceStub
from aitia_api.v1.incident_pb2 import Incident
from aitia_services.coalition.feedback.desk import visible
from aitia_services.coalition.feedback.store import Held
from aitia_services.coalition.incidents import queries
from aitia_services.runtime import audit
from aitia_services.runtime.access import Caller, Role
from tests.feedback.school import draw, retrain, roll_back, teach, trust, verdict
from tests.security.site import TOKENS, Site, deployed, refusal, request, secure_site
from tests.services.site import agent, serving

OPERATORS = {"noc", "root"}


def teach_directly(client, site):
    return LearningServiceStub(client.channel(site.at("power"))).Teach(pb.TeachRequest(agent="power"))


async def judge_many(client, _):
    batch = pb.GiveFeedbackBatchRequest(feedback=[pb.Feedback(id="case-0-0", cause="heat")])
    return (await client.feedback.GiveFeedbackBatch(batch)).outcomes[0]


ACTIONS = {
    "judge": (lambda c, s: c.confirm("case-0-0"), OPERATORS),
    "send a batch": (judge_many, {*OPERATORS, "power-team"}),
    "read": (lambda c, s: verdict(c, "case-0-0"), {*OPERATORS, "viewer", "power-team"}),
    "retrain power": (lambda c, s: retrain(c, "power"), {*OPERATORS, "power-team"}),
    "roll back power": (lambda c, s: roll_back(c, "power", 1), {*OPERATORS, "power-team"}),
    "roll back rack": (lambda c, s: roll_back(c, "rack", 1), OPERATORS),
    "roll back the combination": (lambda c, s: roll_back(c, "", 1), OPERATORS),
    "teach past the manager": (teach_directly, set()),
}


async def test_who_may_judge_and_change_models(tmp_path):
    async with deployed(secure_site(tmp_path)) as site:
        clients = {name: await site.client(name) for name in [*TOKENS, ""]}
        await teach(clients["noc"], draw(1))
        for action, (attempt, entitled) in ACTIONS.items():
            outcomes = {name: await refusal(attempt(client, site)) for name, client in clients.items()}
            assert {n for n, code in outcomes.items() if code in ("OK", "FAILED_PRECONDITION")} == entitled, (
                action
            )
        team = clients["power-team"]
        assert "others took part" in (await judge_many(team, site)).refusal
        assert list(await trust(team)) == ["power"]
        listed = await team.feedback.ListModelVersions(pb.ListModelVersionsRequest())
        assert [(model.agent, model.serving) for model in listed.models] == [("power", 1)]
        assert not (await clients["guest"].feedback.ListFeedback(pb.ListFeedbackRequest())).feedback
        url = f"{site.manager.url}/v1/models/rollback"
        for holder, name, status in [
            ("viewer", "power", 403),
            ("power-team", "rack", 403),
            ("noc", "rack", 200),
        ]:
            body = f'{{"agent": "{name}", "version": 1}}'
            assert (await request(url, holder, "POST", body=body))[0] == status
    lines = audit.read(tmp_path / "data", audit.MANAGER_LOG)
    assert {line.to for line in lines if line.case_id == "case-0-0"} == OPERATORS


async def test_an_early_revision_gives_a_limited_token_no_say_over_others(tmp_path):
    config = secure_site(tmp_path)
    async with serving(config, "coalition") as manager, AsyncExitStack() as stack:
        site, address = Site(stack, config, manager, {}), manager.host.address
        noc, team = await site.client("noc"), await site.client("power-team")
        early = pb.Feedback(id="link-7", cause="heat", revision=1)
        await stack.enter_async_context(agent(config, "power", address))
        assert (await noc.report("power", "link-7", {"volt": "yes"})).participants == ["power"]
        assert await refusal(team.give(early)) == "PERMISSION_DENIED"  # it would teach those that are missing
        await stack.enter_async_context(agent(config, "rack", address))
        await noc.report("rack", "link-7", {"fan": "no"})
        await noc.confirm("link-7")
        assert await refusal(team.give(early)) == "PERMISSION_DENIED"
        assert (await noc.give(early)).replaced


def test_a_limited_token_reads_no_cause_inside_another_domain():
    def shown(domain):
        whole = pb.Feedback(
            cause="power_loss", resource="paris", note="UPS", agents=["west", "east"], id="west-1"
        )
        return visible(Caller.of("team", Role.READ, [domain]), Held(whole, ["west"]))

    assert shown("west").resource == "paris"
    assert shown("east") == pb.Feedback(id="west-1", agents=["west", "east"])
    assert shown("north") is None


async def test_an_incident_whose_cause_has_moved_to_another_domain(tmp_path, monkeypatch):
    def revision(number, cause, *domains):
        causes = [{"cause": cause, "resource": f"{domains[0]}-room"}]
        parts = [{"id": f"{domain}-1", "domain": domain} for domain in domains]
        return Incident(id="power-1", revision=number, domains=domains, causes=causes, parts=parts)

    revisions = [revision(1, "power_loss", "power"), revision(2, "bad_change", "rack", "power")]

    def stored(name, before, *_):
        return [deepcopy(revisions[before - 2 if before else -1])]

    monkeypatch.setattr(queries, "revisions", stored)
    config = secure_site(tmp_path)
    async with serving(config, "coalition") as manager, AsyncExitStack() as stack:
        site = Site(stack, config, manager, {})
        noc, team = await site.client("noc"), await site.client("power-team")
        early = pb.Feedback(id="power-1", verdict=pb.VERDICT_NO_FAULT, revision=1)
        assert await refusal(team.give(early)) == "PERMISSION_DENIED"
        assert (await noc.give(early)).feedback.awaited == ["power", "rack"]

        # Once the cause is back in its domain, a repeat must not show the team what was diagnosed in between.
        await noc.confirm("power-1")
        await noc.give(pb.Feedback(id="power-1", verdict=pb.VERDICT_NO_FAULT))
        revisions.append(revision(3, "power_loss", "power"))
        answer = await team.give(early)
        assert answer.repeated and not answer.feedback.diagnosed_resource
