"""Live alarms across domains, with a token for each party."""

import asyncio
import os

from aitia_api.channels import bearer, connect
from aitia_api.v1.alarm_pb2 import GetStatusRequest
from aitia_api.v1.alarm_pb2_grpc import AlarmServiceStub
from aitia_services import demo
from aitia_services.runtime import audit
from tests.live.noc import DOMAINS, QUICK, STORM_CAUSES, Http, apart, causes, fresh_storm, of, write_config
from tests.security.site import certify
from tests.services.site import serving


def token(name):
    return f"{name}-0123456789abcdef"


def security(folder, **more):
    holders = {name: {"role": "agent"} for name in DOMAINS} | {"noc": {"role": "operate"}}
    holders |= {f"{name}-feed": {"role": "operate", "domains": [name]} for name in DOMAINS}
    holders["guest"] = {"role": "read", "domains": ["elsewhere"]}
    for name in holders:
        (folder / name).write_text(token(name))
    return {"tokens": {name: holder | {"file": name} for name, holder in holders.items()}, **more}


async def test_a_storm_is_diagnosed_and_audited_and_each_feed_keeps_to_its_domain(tmp_path):
    config, alarms = write_config(tmp_path, {"timing": QUICK}, security=security(tmp_path)), fresh_storm()
    async with apart(config) as (manager, nobody, agents):
        for domain, agent in agents.items():
            for holder in ("", domain, *(f"{other}-feed" for other in DOMAINS if other != domain)):
                refused = await Http(agent.url, holder and token(holder)).request(f"/v1/alarms/{domain}", [])
                assert refused[0] in (401, 403)
            await Http(agent.url, token(f"{domain}-feed")).send(of(domain, alarms), domain)
        await Http(manager.url, token("noc")).until(lambda found: causes(found) == STORM_CAUSES)
        assert (await nobody.request("/v1/incidents"))[0] == 401
        assert await Http(manager.url, token("guest")).incidents() == []
    methods = {record.method for name in DOMAINS for record in audit.read(tmp_path / "data", name)}
    assert {"ConveningService/ReportIncidents", "ConveningService/Convene", "AgentService/Argue"} <= methods


async def test_a_read_is_allowed_and_audited_however_the_domain_is_spelt(tmp_path, cli):
    async with serving(write_config(tmp_path, security=security(tmp_path))) as process:
        own, other = (Http(process.url, token(f"{name}-feed")) for name in ("access", "ip"))
        assert (await own.ok("/v1/domains/ACCESS"))["domain"] == "access"
        assert (await other.request("/v1/domains/ACCESS"))[0] == 403
        assert (await Http(process.url, token("noc")).request("/v1/domains/Access/incidents/%1B[2J"))[
            0
        ] == 404
        async with connect(process.host.address) as channel:
            asked = GetStatusRequest(domain="Access")
            await AlarmServiceStub(channel).GetStatus(asked, metadata=bearer(token("noc")))
    readers = [record.to for record in audit.read(tmp_path / "data", "access") if record.to != "manager"]
    assert readers == ["access-feed", "noc", "noc"]
    assert "incidents/\\x1b[2J" in cli("audit", "--data-dir", tmp_path / "data").stdout


async def test_simulate_feeds_a_server_with_tls(tmp_path, cli):
    certify(tmp_path)
    settings = security(tmp_path, tls={"certificate": "tls.crt", "key": "tls.key"})
    async with serving(write_config(tmp_path, security=settings)) as process:
        given = {
            "AITIA_TOKEN": token("noc"),
            "SSL_CERT_FILE": str(tmp_path / "ca.crt"),
            "no_proxy": "127.0.0.1",
        }
        command = ["simulate", "--topology", demo.NETWORK, "--episodes", 3, "--to", process.url]
        await asyncio.to_thread(cli, *command, env=os.environ | given)
        counted = (m for m in process.host.metrics.collect() if m.name == "aitia_alarm_records")
        assert sum(sample.value for sample in next(counted).samples if sample.name.endswith("_total")) > 0
