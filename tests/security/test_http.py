"""Tokens on HTTP, and browsers on loopback."""

import asyncio

import pytest
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from aitia.errors import InputError
from aitia_services.runtime import web
from aitia_services.runtime.access import Role, allow
from tests.security.site import deployed, request, secure_site
from tests.services.site import serving, write_site


@pytest.fixture(autouse=True)
def more_routes(monkeypatch):
    @allow(Role.OPERATE)
    async def feed(request):
        if await request.body() == b"bad":
            raise InputError("that is bad")
        return PlainTextResponse(web.call(request).caller.name)

    async def forgotten(request):
        raise RuntimeError("private words")

    basic, more = web.basic_routes, [Route("/feed/{domain}", feed, methods=["POST"]), Route("/x", forgotten)]
    monkeypatch.setattr(web, "basic_routes", lambda *given: basic(*given) + more)


async def test_tokens(tmp_path):
    async with deployed(secure_site(tmp_path)) as site:
        url = site.manager.url
        holders = ["", "wrong", "viewer", "power-team", "root", "power"]
        for method, address, expected in [
            ("GET", f"{url}/livez", [200, 401, 200, 200, 200, 200]),
            ("GET", f"{url}/metrics", [401, 401, 200, 403, 200, 403]),
            ("GET", f"{site.agents['power'].url}/metrics", [401, 401, 200, 200, 200, 403]),
            ("POST", f"{url}/feed/power", [401, 401, 403, 200, 200, 403]),
            ("POST", f"{url}/feed/radio", [401, 401, 403, 403, 200, 403]),
            ("GET", f"{url}/x", [401, 401, 403, 403, 500, 403]),
        ]:
            assert [(await request(address, holder, method))[0] for holder in holders] == expected, address
        assert "private" not in (await request(f"{url}/x", "root"))[1]
        assert await request(f"{url}/feed/a", "noc", "POST", body="bad") == (400, '{"error":"that is bad"}')

        await site.manager.host.readiness.set("database", "no answer from db.internal")
        probe = {"Host": "10.1.2.3:8470"}
        assert await request(f"{url}/readyz", headers=probe) == (503, "database: not ready\n")
        assert "db.internal" in (await request(f"{url}/readyz", "viewer"))[1]


async def test_a_request_that_offers_an_upgrade_keeps_its_body_and_an_endless_header_is_refused(tmp_path):
    async with serving(write_site(tmp_path), "coalition") as process:
        offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
        assert (await request(f"{process.url}/feed/a", "", "POST", headers=offer, body="bad"))[0] == 400
        reader, writer = await asyncio.open_connection(*process.http_address.split(":"))
        writer.write(b"GET /livez HTTP/1.1\r\nhost: localhost\r\nname: " + b"x" * 2**17)
        assert b" 400 " in await reader.readline()
        writer.close()


async def test_other_sites_are_refused_and_other_clients_are_not(tmp_path):
    async with serving(write_site(tmp_path), "coalition") as process:
        url, port = process.url, process.url.rpartition(":")[2]
        link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
        welcome = [
            {},
            {"Content-Type": "application/x-www-form-urlencoded"},
            {"Content-Type": "text/plain", "Host": f"LocalHost:{port}"},
            {"Host": f"[::1]:{port}"},
            {"Origin": url},
            {"Origin": url, "Sec-Fetch-Site": "same-origin"},
        ]
        foreign = [
            {"Origin": "https://other.invalid"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "same-site"},
            link,  # a form that posts
            {"Host": f"other.invalid:{port}", "Origin": f"http://other.invalid:{port}"},
            {"Host": "127.0.0.1.other.invalid", "Sec-Fetch-Site": "same-origin"},
        ]
        codes = [(await request(f"{url}/feed/a", "", "POST", headers))[0] for headers in welcome + foreign]
        assert codes == [200] * len(welcome) + [403] * len(foreign)
        reads = [link, link | {"Sec-Fetch-Dest": "iframe"}, {"Host": "other.invalid"}]
        assert [(await request(url, headers=headers))[0] for headers in reads] == [200, 403, 403]


async def test_callers_cannot_add_metric_labels(tmp_path):
    async with serving(write_site(tmp_path), "coalition") as process:

        async def series(names):
            for name in names:
                await request(f"{process.url}/feed/{name}", method="POST")
                await request(f"{process.url}/{name}")
            await request(f"{process.url}/metrics")
            return len((await request(f"{process.url}/metrics"))[1].splitlines())

        assert await series("a") == await series("bcdef")
