import asyncio
import json

from aitia_api.client import Client
from tests.feedback.school import configure, diagnose, draw
from tests.services.site import serving


async def test_verdicts_and_versions_from_the_command_line(tmp_path, cli):
    async with serving(configure(tmp_path)) as process, Client(process.host.address) as client:

        def run(*arguments, code=0):
            return asyncio.to_thread(cli, *arguments, "--server", process.host.address, code=code)

        cases = draw(17)
        await diagnose(client, cases)
        rows = [f"{case};{cause.upper()};" for case, (cause, _) in cases.items()]
        bad = ["lost;heat;", "case-0-1;;perhaps"]
        table = tmp_path / "verdicts.csv"
        table.write_text("\n".join(["Closed in May", "", "Case ID;Cause;Verdict", *bad, *rows, rows[0]]))
        sent = await run("feedback", "--file", table, code=2)
        first, second, _ = sent.stderr.splitlines()
        assert "line 4: there is no incident or case 'lost'" in first
        assert "line 5: unknown verdict" in second
        assert "17 stored, 1 repeated, 2 refused" in sent.stderr
        note = "a\n\x1b[2Jdrill"
        assert "in place of" in (await run("feedback", "case-0-0", "--no-fault", "--note", note)).stdout
        assert json.loads((await run("feedback", "case-0-0", "--json")).stdout)["note"] == note
        assert r"a\n\x1b[2Jdrill" in (await run("feedback", "case-0-0")).stdout

        results = map(json.loads, (await run("models", "retrain", "--json")).stdout.splitlines())
        assert {r["agent"]: r["verdicts"] for r in results} == dict.fromkeys(
            ["", "power", "rack", "radio"], 16
        )
        assert "version 1 serves" in (await run("models", "rollback", "--agent", "rack")).stdout
        assert "all, in 17 verdicts" in (await run("models", "trust")).stdout
