import queue
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from aitia.alarms import intake, reading
from aitia.alarms.lifecycle import Lifecycle
from aitia.alarms.resolver import Resolver
from aitia_services.connectors.alertmanager import poll
from aitia_services.connectors.http import Server
from tests.alarms.windows import silence_known
from tests.infrastructure.alertmanager import Alertmanager, until

CONFIGURATION = """
route: {receiver: aitia, group_by: [site], group_wait: 0s, group_interval: 200ms, repeat_interval: 400ms}
receivers: [{name: aitia, webhook_configs: [{url: "http://127.0.0.1:%d/"}]}]
inhibit_rules:
  - {source_matchers: [alertname=DeviceUnreachable], target_matchers: [alertname=BgpSessionDown]}
"""


@pytest.fixture
def running(tmp_path):
    """A running Alertmanager, and the queue of its webhooks."""
    alertmanager, bodies = Alertmanager(tmp_path, time.time() - 5), queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        with alertmanager.running(CONFIGURATION % receiver.server_port):
            yield alertmanager, bodies
        receiver.shutdown()


def test_fire_repeat_inhibit_silence_resolve(running):
    alertmanager, bodies = running
    lifecycle, resolver = Lifecycle(), Resolver()
    send = partial(alertmanager.alert, site="x")

    def take(batch):
        return {(a.name, reason) for a, reason in intake.take(batch, resolver, lifecycle, time.time())}

    def webhook():
        return take(reading.parse(bodies.get(timeout=30), received=time.time()))

    def reconcile():
        take(poll(Server(alertmanager.url), list(lifecycle.live_ids()), time.time()))
        return raised()

    def raised():
        return {(c.device, c.type) for c in lifecycle.conditions() if c.cleared is None}

    send("BgpSessionDown", "r1")
    assert webhook() == {("BgpSessionDown", "raised")}
    assert webhook() == {("BgpSessionDown", "repeat")}

    send("DeviceUnreachable", "r2")
    until(lambda: webhook() == {("DeviceUnreachable", "repeat")})
    assert reconcile() == {("r1", "AdjacencyDown"), ("r2", "DeviceUnreachable")}

    alertmanager.silence("r3")
    send("LinkDown", "r3")
    send("BgpSessionDown", "r1", resolved=True)
    webhook(), webhook()
    assert raised() == {("r1", "AdjacencyDown"), ("r2", "DeviceUnreachable")}  # the webhook told of neither
    assert reconcile() == {("r2", "DeviceUnreachable"), ("r3", "LinkDown")}
    assert not silence_known(lifecycle, "device:r3", "r3", "LowLight", time.time())

    send("DeviceUnreachable", "r2", resolved=True)
    until(lambda: ("DeviceUnreachable", "cleared") in webhook())
    assert raised() == {("r3", "LinkDown")}
