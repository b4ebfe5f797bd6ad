"""The services through their gRPC API, in one process but over real sockets."""

import asyncio
import json
import socket
import threading
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from pytest import approx

from aitia.argumentation.agents import CaseAdvocate
from aitia.errors import TooLarge
from aitia_api.channels import connect
from aitia_api.client import Client, case_id
from aitia_api.v1 import agent_pb2, agent_pb2_grpc
from aitia_api.v1 import argumentation_pb2 as talk
from aitia_api.v1 import coalition_pb2 as pb
from aitia_services.agent import domain
from aitia_services.coalition import cases
from aitia_services.coalition.store import CoalitionStore
from aitia_services.runtime import rpc
from tests.argumentation.networks import enumerated, probabilities
from tests.services.site import AGENTS, TRUTH, agent, serving, write_site

FINDINGS = {"radio": {"los": "yes"}, "power": {"volt": "yes", "battery": "no"}, "rack": {"fan": "no"}}
ALL = {name: value for readings in FINDINGS.values() for name, value in readings.items()}


@asynccontextmanager
async def together(config):
    async with serving(config) as process, Client(process.host.address) as client:
        yield client


@asynccontextmanager
async def apart(config, names=tuple(FINDINGS)):
    async with AsyncExitStack() as stack:
        address = (await stack.enter_async_context(serving(config, "coalition"))).host.address
        for name in names:
            await stack.enter_async_context(agent(config, name, address))
        client = await stack.enter_async_context(Client(address))
        client.address = address
        yield client


async def hold(client, name, *reports):
    stub = client.domain((await client.agents())[name])
    return await stub.ReportFindings(agent_pb2.ReportFindingsRequest(agent=name, reports=reports, hold=True))


async def hold_all(client, case, names=tuple(FINDINGS)):
    for name in names:
        await hold(client, name, agent_pb2.Report(case_id=case, readings=FINDINGS[name]))


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value.code(), caught.value.details()


@asynccontextmanager
async def impostor(client, argue):
    """A stand-in for the agent `rack`, which answers as it is told."""

    class Servicer(agent_pb2_grpc.AgentServiceServicer):
        async def Argue(self, request, context):
            return await argue(request, context)

    server = grpc.aio.server()
    agent_pb2_grpc.add_AgentServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    await client.registry.Register(
        pb.RegisterRequest(agent=pb.Agent(name="rack", address=f"127.0.0.1:{port}"))
    )
    try:
        yield
    finally:
        await server.stop(None)


async def test_together_and_apart_give_the_same_exact_answer(config):
    results = []
    for case, deployment in (("one", together), ("two", apart)):
        async with deployment(config) as client:
            await hold_all(client, case)
            results.append(await client.diagnose(case))
    assert probabilities(results[0]) == approx(enumerated(TRUTH, ALL))
    assert results[0].causes == results[1].causes and results[0].transcript == results[1].transcript
    assert results[0].participants == ["power", "rack", "radio"] and not results[0].partial


async def test_a_slow_model_is_kept_off_the_event_loop(config, monkeypatch):
    threads = []
    answer = CaseAdvocate.answer
    monkeypatch.setattr(domain, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(
        CaseAdvocate, "answer", lambda *given: threads.append(threading.get_ident()) or answer(*given)
    )
    async with together(config) as client:
        await hold_all(client, "c")
        assert probabilities(await client.diagnose("c")) == approx(enumerated(TRUTH, ALL))
    assert threads and threading.get_ident() not in threads


async def test_an_agent_opens_a_case_and_late_findings_revise_it(config):
    case = case_id("link-7 down", 1000.0)
    assert case == case_id("link-7 down", 1700.0)
    async with together(config) as client:
        first = await client.report("radio", case, FINDINGS["radio"])
        second = await client.report("power", case, FINDINGS["power"])
        repeated = await client.report("power", case, FINDINGS["power"])
        assert [first.revision, second.revision, repeated.revision] == [1, 2, 2]
        assert probabilities(second) == approx(enumerated(TRUTH, FINDINGS["radio"] | FINDINGS["power"]))
        assert (await client.get(case, 1)).causes == first.causes
        assert (await client.get(case)).transcript


async def test_simultaneous_initiators_meet_in_one_case(config):
    async with apart(config) as client:
        await asyncio.gather(*(client.report(name, "storm", readings) for name, readings in FINDINGS.items()))
        assert probabilities(await client.get("storm")) == approx(enumerated(TRUTH, ALL))


@pytest.fixture
def turns(monkeypatch):
    """The agent and the round of each call that the manager makes."""
    made, answer = [], CaseAdvocate.answer

    def noted(advocate, turn):
        made.append((advocate.agent.name, turn.round))
        return answer(advocate, turn)

    monkeypatch.setattr(CaseAdvocate, "answer", noted)
    return made


async def test_agents_that_ask_for_the_same_findings_share_a_dialogue(config, turns, monkeypatch):
    everyone, opening = asyncio.Barrier(len(FINDINGS)), domain.Domain.opening

    async def in_step(self, case):
        await everyone.wait()
        return await opening(self, case)

    async with together(config) as client:
        with monkeypatch.context() as patch:
            patch.setattr(domain.Domain, "opening", in_step)
            answers = await asyncio.gather(*(client.report(a, "c", own) for a, own in FINDINGS.items()))
        assert all(probabilities(answer) == approx(enumerated(TRUTH, ALL)) for answer in answers)
        assert sorted(turns) == [(name, number) for name in sorted(FINDINGS) for number in (1, 2)]
        assert {e.reply.act for e in (await client.get("c")).transcript[6:]} == {talk.ACT_PASS}
        revised = await client.report("rack", "c", {"fan": "yes"})
        assert probabilities(revised) == approx(enumerated(TRUTH, ALL | {"fan": "yes"}))


async def test_findings_that_only_one_replica_had_read_are_argued_again(config):
    dialogues = set()

    async def argue(request, _):
        dialogues.add(request.dialogue_id)
        reply = talk.Reply(agent="rack", round=request.turn.round, act=talk.ACT_PASS)
        return agent_pb2.ArgueResponse(reply=reply, findings_stamp=min(request.turn.round, 2))

    async with apart(config, ["radio", "power"]) as client, impostor(client, argue):
        await hold_all(client, "c", ["radio", "power"])
        await client.diagnose("c")
        await client.coalition.Diagnose(pb.DiagnoseRequest(case_id="c", initiator="rack", heard={"rack": 2}))
        assert len(dialogues) == 2


async def test_two_managers_store_one_revision_for_the_newest_findings(tmp_path, database_url, monkeypatch):
    config = write_site(
        tmp_path, AGENTS + f"database: {json.dumps({'url': database_url} if database_url else {})}"
    )
    concluded, overtaken, add = asyncio.Event(), asyncio.Event(), CoalitionStore.add

    async def dawdle(*given):
        if not concluded.is_set():
            concluded.set()
            await overtaken.wait()
        await add(*given)

    monkeypatch.setattr(CoalitionStore, "add", dawdle)
    async with (
        apart(config) as slow,
        serving(config, "coalition") as other,
        Client(other.host.address) as fast,
    ):
        await hold_all(slow, "c", ["radio"])
        stale = asyncio.ensure_future(slow.diagnose("c"))
        await concluded.wait()
        await hold_all(slow, "c", ["power", "rack"])
        newest = await fast.diagnose("c")
        overtaken.set()
        assert await stale == newest and newest.revision == 1
        assert probabilities(newest) == approx(enumerated(TRUTH, ALL))


async def test_evidence_from_the_caller_is_kept_checked_and_withdrawn(config):
    async with together(config) as client:
        first = await client.diagnose("c", {"los": "no", "fan": "yes", "fann": "yes"})
        assert first.unused == ["fann"]
        disputed = await client.report("radio", "c", {"los": "yes"})
        assert [(r.source, r.value) for r in disputed.disputes[0].readings] == [
            ("radio", "yes"),
            ("the caller", "no"),
        ]
        assert probabilities(disputed) == approx(enumerated(TRUTH, {"fan": "yes"}))
        settled = await client.diagnose("c", {"los": ""})
        assert probabilities(settled) == approx(enumerated(TRUTH, {"fan": "yes", "los": "yes"}))


async def test_nothing_private_is_in_any_message_or_in_the_managers_database(config, monkeypatch):
    recorded = []
    build = rpc._Method.__init__

    def recording(method, descriptor, *rest):
        build(method, descriptor, *rest)
        function = method._function

        async def record(request, call):
            response = await function(request, call)
            recorded.extend(message.SerializeToString() for message in (request, response))
            return response

        if descriptor.containing_service.name != "DomainService":  # the domain's own door
            method._function = record

    monkeypatch.setattr(rpc._Method, "__init__", recording)
    async with apart(config) as client:
        reports = [
            agent_pb2.Report(case_id="c", source="ups", readings={"volt": "yes", "battery": "swollen"}),
            agent_pb2.Report(case_id="d", source="ups", readings={"volt": "yes", "battery": "yes"}),
            agent_pb2.Report(case_id="d", source="meter", readings={"volt": "no"}),
        ]
        assert dict((await hold(client, "power", *reports)).receipts[0].unknown) == {"battery": "swollen"}
        await client.report("rack", "c", {"fan": "yes"})
        await client.report("radio", "c", {"los": "flickering"})
        assert probabilities(await client.diagnose("d")) == approx(enumerated(TRUTH, {"battery": "yes"}))
        stub = client.domain((await client.agents())["power"])
        own = await stub.GetFindings(agent_pb2.GetFindingsRequest(agent="power", case_id="d"))
        assert [dispute.variable for dispute in own.disputes] == ["volt"]

        def fail(*_):
            raise TooLarge("volt=yes is too wide")

        monkeypatch.setattr(CaseAdvocate, "answer", fail)
        assert set((await client.diagnose("d")).missing.values()) == {talk.ABSENCE_FAILED}
    stored = b"".join(path.read_bytes() for path in config.parent.glob("data/coalition.db*"))
    for seen in (b"".join(recorded), stored):
        assert b"flickering" in seen
        assert not [
            word for word in (b"volt", b"battery", b"fan", b"swollen", b"yes", b"meter") if word in seen
        ]


async def test_a_missing_agent_makes_a_partial_result_that_is_revised_when_it_returns(config):
    async with apart(config, ["radio", "power"]) as client:
        async with agent(config, "rack", client.address):
            await hold_all(client, "c")
        partial = await client.diagnose("c")
        assert partial.partial and partial.missing == {"rack": talk.ABSENCE_UNREACHABLE}
        assert probabilities(partial) == approx(enumerated(TRUTH, FINDINGS["radio"] | FINDINGS["power"]))
        watch = client.watch(partial.sequence)
        async with agent(config, "rack", client.address):
            revised = await anext(watch)
        await watch.aclose()
        assert (revised.revision, revised.partial) == (2, False)
        assert probabilities(revised) == approx(enumerated(TRUTH, ALL))


async def test_an_agent_that_never_got_its_findings_stays_missing_until_it_does(config):
    async with together(config) as client:
        await client.coalition.Diagnose(pb.DiagnoseRequest(case_id="c", unreached=["rack"]))
        assert list((await client.report("radio", "c", FINDINGS["radio"])).missing) == ["rack"]
        assert not (await client.report("rack", "c", FINDINGS["rack"])).partial


async def silent(request, context):
    await asyncio.Event().wait()


async def rude(request, context):
    await context.abort(StatusCode.INTERNAL, "fan=no broke me")


async def incoherent(request, context):
    belief = talk.Statement(variables=["fault"], states=["link"], weights=[float("nan")])
    argument = talk.Argument(author="rack", likelihoods=[belief])
    return agent_pb2.ArgueResponse(
        reply=talk.Reply(agent="rack", round=1, act=talk.ACT_ARGUE, argument=argument)
    )


async def mistaken(request, context):
    return agent_pb2.ArgueResponse(reply=talk.Reply(agent="radio", round=1, act=talk.ACT_DECLINE))


@pytest.mark.parametrize("argue", [silent, rude, incoherent, mistaken])
async def test_a_slow_or_broken_agent_costs_only_its_own_evidence(config, argue):
    async with apart(config, ["radio", "power"]) as client, impostor(client, argue):
        await hold_all(client, "c", ["radio", "power"])
        client.timeout = 2  # shorter than the manager's own deadline; missing it would raise
        result = await client.diagnose("c")
    assert result.missing == {"rack": talk.ABSENCE_TIMEOUT if argue is silent else talk.ABSENCE_FAILED}
    assert result.partial and "broke me" not in str(result)
    assert probabilities(result) == approx(enumerated(TRUTH, FINDINGS["radio"] | FINDINGS["power"]))


async def test_unlisted_agents_join_and_leave_freely(config):
    async with (
        serving(None, "coalition", data=config.parent / "data") as manager,
        Client(manager.host.address) as client,
    ):
        assert (await refusal(client.diagnose()))[0] is StatusCode.FAILED_PRECONDITION
        async with agent(config, "radio", manager.host.address):
            async with agent(config, "rack", manager.host.address):
                assert (await client.diagnose()).participants == ["rack", "radio"]
                await client.registry.Leave(pb.LeaveRequest(name="rack", address="127.0.0.1:1"))
                assert list(await client.agents()) == ["rack", "radio"]
            result = await client.diagnose()
            assert result.participants == ["radio"] and not result.partial


async def test_a_restarted_manager_keeps_its_diagnoses_and_its_agents(config):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"
    async with AsyncExitStack() as agents:
        async with serving(config, "coalition", grpc_port=port), Client(address) as client:
            for name in FINDINGS:
                await agents.enter_async_context(agent(config, name, address))
            await hold_all(client, "c")
            before = await client.diagnose("c")
        async with serving(config, "coalition", grpc_port=port), Client(address) as client:
            assert await client.diagnose("c") == before


async def test_list_pages_and_watch_misses_nothing(config):
    async with together(config) as client:
        await asyncio.gather(*(client.diagnose(f"case-{i}") for i in range(25)))
        await client.diagnose("case-3", {"los": "yes"})
        listed = [diagnosis async for diagnosis in client.diagnoses(page_size=5)]
        assert len({d.case_id for d in listed}) == len(listed) == 25
        assert (listed[0].case_id, listed[0].revision) == ("case-3", 2)
        assert not (
            await client.coalition.ListDiagnoses(pb.ListDiagnosesRequest(partial_only=True))
        ).diagnoses
        watch = client.watch(after=0)
        assert [(await anext(watch)).sequence for _ in range(26)] == list(range(1, 27))
        following = asyncio.ensure_future(anext(watch))
        await client.diagnose("fresh")
        assert (await following).case_id == "fresh"
        await watch.aclose()


async def test_a_watch_is_told_where_to_resume_when_the_server_stops(config):
    async with AsyncExitStack() as stack:
        async with serving(config) as process:
            client = await stack.enter_async_context(Client(process.host.address))
            await client.diagnose()
            watch = client.watch(after=0)
            await anext(watch)
        assert await refusal(anext(watch)) == (
            StatusCode.UNAVAILABLE,
            "the server is stopping; resume after sequence 1",
        )


async def test_status_codes(config, monkeypatch):
    async with together(config) as client:
        radio = client.domain((await client.agents())["radio"])
        many = [agent_pb2.Report(case_id="c")] * 1001
        calls = [
            (client.get("nothing"), StatusCode.NOT_FOUND, "no diagnosis"),
            (client.diagnose("x" * 201), StatusCode.INVALID_ARGUMENT, "1 to 200"),
            (client.report("radio", "c", {"loss": "yes"}), StatusCode.INVALID_ARGUMENT, "nearest is 'los'"),
            (client.report("radio", "", {}), StatusCode.INVALID_ARGUMENT, "case id"),
            (hold(client, "radio", *many), StatusCode.RESOURCE_EXHAUSTED, "1,000"),
            (
                radio.DescribeAgent(agent_pb2.DescribeAgentRequest(agent="rado")),
                StatusCode.NOT_FOUND,
                "'radio'",
            ),
            (
                radio.GetFindings(agent_pb2.GetFindingsRequest(agent="radio", case_id="z")),
                StatusCode.NOT_FOUND,
                "z",
            ),
            (
                client.coalition.Diagnose(pb.DiagnoseRequest(subject="weather")),
                StatusCode.FAILED_PRECONDITION,
                "declined",
            ),
            (
                client.coalition.ListDiagnoses(pb.ListDiagnosesRequest(page_token="x")),
                StatusCode.INVALID_ARGUMENT,
                "token",
            ),
            (
                client.registry.Register(pb.RegisterRequest(agent=pb.Agent(name="a", address="nonsense"))),
                StatusCode.INVALID_ARGUMENT,
                "HOST:PORT",
            ),
        ]
        for call, expected, words in calls:
            code, details = await refusal(call)
            assert code is expected and words in details
        monkeypatch.setattr(cases, "MAX_OPEN_CASES", 0)
        assert (await refusal(client.diagnose()))[0] is StatusCode.RESOURCE_EXHAUSTED
        monkeypatch.setattr(cases.Cases, "diagnose", None)
        assert await refusal(client.diagnose()) == (
            StatusCode.INTERNAL,
            "internal error; see the server's log",
        )


async def test_health_and_reflection(config):
    async with serving(config) as process, connect(process.host.address) as channel:
        check = health_pb2.HealthCheckRequest(service="aitia_api.v1.CoalitionService")
        health = health_pb2_grpc.HealthStub(channel)
        assert (await health.Check(check)).status == health_pb2.HealthCheckResponse.SERVING
        await process.host.readiness.set("test", "unwell")
        assert (await health.Check(check)).status == health_pb2.HealthCheckResponse.NOT_SERVING
        questions = [
            reflection_pb2.ServerReflectionRequest(list_services=""),
            reflection_pb2.ServerReflectionRequest(file_containing_symbol="aitia_api.v1.DomainService"),
        ]
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)
        listing, described = [answer async for answer in stub.ServerReflectionInfo(iter(questions))]
        assert "aitia_api.v1.AgentService" in [
            service.name for service in listing.list_services_response.service
        ]
        assert described.file_descriptor_response.file_descriptor_proto


async def test_the_published_protocol_runs_over_grpc(tmp_path):
    shared = "agents:\n" + "".join(
        f"  {name}: {{model: site.aitia, observes: {list(readings)}, share: evidence}}\n"
        for name, readings in FINDINGS.items()
    )
    async with apart(write_site(tmp_path, shared + "dialogue: {preset: barmas}")) as client:
        await hold_all(client, "c", ["radio", "power"])
        result = await client.diagnose("c")
    assert probabilities(result) == approx(enumerated(TRUTH, FINDINGS["radio"] | FINDINGS["power"]))
    assert result.transcript[0].reply.argument.assumptions
