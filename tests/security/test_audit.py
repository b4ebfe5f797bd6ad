"""The record of what left each domain."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from aitia_api.v1 import agent_pb2
from aitia_api.v1.argumentation_pb2 import ACT_PASS
from aitia_services.runtime import audit
from tests.security.site import deployed, refusal, secure_site


@pytest.mark.parametrize("apart", [True, False])
async def test_it_holds_exactly_what_the_manager_got_by_the_time_it_got_it(tmp_path, apart):
    async with deployed(secure_site(tmp_path), apart) as site:
        noc = await site.client("noc")
        await noc.report("power", "c", {"volt": "yes"})
        stored = await noc.get("c")
        await noc.domain(site.at("power")).GetFindings(
            agent_pb2.GetFindingsRequest(agent="power", case_id="c")
        )
        for name in site.agents:
            records = list(audit.read(tmp_path / "data", name))
            sent = [
                agent_pb2.ArgueResponse.FromString(r.message).reply for r in records if "Argue" in r.method
            ]
            entered = [entry.reply for entry in stored.transcript if entry.reply.agent == name]
            # The manager enters the passes of an agent that rests without asking it.
            assert sent and [reply for reply in entered if reply in sent or reply.act != ACT_PASS] == sent
        others = [r for r in audit.read(tmp_path / "data", "power") if "Argue" not in r.method]
        assert [(r.to, r.method, r.case_id) for r in others] == [
            ("manager", "RegistryService/Register", ""),
            ("manager", "CoalitionService/Diagnose", "c"),
            ("noc", "DomainService/GetFindings", "c"),
        ]
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "data" / "audit").rglob("*")} == {0}


async def test_nothing_leaves_unrecorded_and_the_command_shows_what_did(tmp_path, cli):
    async with deployed(secure_site(tmp_path), apart=False) as site:
        noc, folder = await site.client("noc"), tmp_path / "data" / "audit" / "radio"
        site.manager.host.router.guard.audit.close()
        shutil.rmtree(folder)
        folder.write_text("in the way")
        assert await refusal(noc.report("radio", "c", {"los": "yes"})) == "UNAVAILABLE"
        result = await noc.diagnose("c")
        assert list(result.missing) == ["radio"] and not result.evidence
        folder.unlink()
        assert dict((await noc.report("power", "c", {"volt": "yes"})).evidence) == {"los": "yes"}
    show = ["audit", "--data-dir", tmp_path / "data", "--case", "c"]
    records = [json.loads(line) for line in cli(*show, "--json").stdout.splitlines()]
    first = next(record for record in records if record["domain"] == "radio")
    assert first["message"]["reply"]["argument"]["evidence"] == {"los": "yes"}
    assert "volt" not in str(records)
    assert 'reply.argument.evidence.los: "yes"' in cli(*show, "--domain", "radio").stdout
    assert "nearest is 'radio'" in cli(*show, "--domain", "rado", code=2).stderr


def test_old_days_go_and_a_torn_line_costs_only_itself(tmp_path, caplog):
    folder = tmp_path / "audit" / "a"
    folder.mkdir(parents=True)
    (folder / "2001-01-01.jsonl").write_text("")
    (folder / f"{datetime.now(UTC).date()}.jsonl").write_text('{"time":')
    log = audit.AuditLog(tmp_path, days=30)
    log.record("a", "b", "Large", message=agent_pb2.Report(source="x" * 2**21))
    log.close()
    (record,) = audit.read(tmp_path, "a")
    assert len(record.sha256) == 64 and not record.message and "line 1: skipped" in caplog.text
    assert not (folder / "2001-01-01.jsonl").exists()
