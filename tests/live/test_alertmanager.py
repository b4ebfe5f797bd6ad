import time

from tests.infrastructure.alertmanager import Alertmanager
from tests.live.noc import QUICK, causes, eventually, together, write_config

CONFIGURATION = """
route:
  {receiver: aitia, group_by: [...], group_wait: 0s, group_interval: 200ms, repeat_interval: 400ms,
   routes: [{receiver: others, matchers: [team=others]}]}
receivers: [{name: aitia, webhook_configs: [{url: "%s/v1/alarms"}]}, {name: others}]
inhibit_rules:
  - {source_matchers: [alertname=LossOfSignal], target_matchers: [alertname=LinkDown], equal: [instance]}
"""


async def test_fire_repeat_inhibit_silence_resolve(tmp_path):
    alertmanager = Alertmanager(tmp_path, time.time() - 200)
    polled = {"url": alertmanager.url, "receiver": "aitia", "interval": 0.2}
    config = write_config(tmp_path, {"timing": QUICK, "domains": {"access": {"alertmanager": polled}}})

    def alert(name, device, port, team="noc", **more):
        alertmanager.alert(name, f"{device}:9116", ifName=port, team=team, **more)

    def status(holds):
        return eventually(lambda: http.ok("/v1/domains/access"), holds)

    def windows(status):
        return {window["kind"]: "end_time" in window for window in status["windows"]}

    async with together(config) as (_, http):
        await status(lambda s: windows(s) == {"feed_down": False} and "alertmanager" in s["problems"])
        with alertmanager.running(CONFIGURATION % http.url):
            await status(lambda s: windows(s) == {"feed_down": True} and not s["problems"])

            alert("LinkDown", "olt-ferry", "xe1", team="others")
            alert("LinkDown", "agg-harbour", "xe3")
            await status(lambda s: int(s["outcomes"].get("repeat", 0)) > 1 and s["raised_conditions"] == 1)

            # The second of these is inhibited, so only the API tells of it.
            alert("LossOfSignal", "olt-docks", "xe1")
            alert("LinkDown", "olt-docks", "xe1")
            found = await http.until(lambda found: [i["alarm_count"] for i in found] == [3])
            assert causes(found) == {("link_failure", "feeder-docks")}

            for device in ("agg-harbour:9116", "somebody-elses-server"):
                alertmanager.silence(device)
            alert("LinkDown", "agg-harbour", "xe3", resolved=True)
            now = await status(lambda s: s["raised_conditions"] == 2 and "muted" in windows(s))
            (muted,) = [window for window in now["windows"] if window["kind"] == "muted"]
            assert "device:agg-harbour" in muted["resources"]

            for name in ("LinkDown", "LossOfSignal"):
                alert(name, "olt-docks", "xe1", resolved=True)
            assert "recorded" not in (await status(lambda s: not s["raised_conditions"]))["outcomes"]
            (ended,) = await http.until(lambda found: all(incident["end"] for incident in found))
            assert (ended["id"], causes([ended])) == (found[0]["id"], causes(found))
