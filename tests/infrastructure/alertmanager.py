"""A real Alertmanager on loopback."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

from aitia.alarms.times import iso
from tests.infrastructure.fixtures import unavailable
from tests.infrastructure.servers import free_ports


def until(attempt):
    deadline = time.monotonic() + 30
    while not (result := attempt()):
        assert time.monotonic() < deadline, "Alertmanager never got there"
        time.sleep(0.05)
    return result


class Alertmanager:
    """It has its address before it runs. Its alerts and silences all start at `started`."""

    def __init__(self, folder, started):
        self._program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
        if not self._program:
            unavailable("Alertmanager is not installed")
        self._folder, self._started = folder, iso(started)
        self.url = f"http://127.0.0.1:{free_ports(1)[0]}"

    @contextmanager
    def running(self, configuration):
        (self._folder / "alertmanager.yml").write_text(configuration)
        options = [
            f"--config.file={self._folder}/alertmanager.yml",
            f"--storage.path={self._folder}",
            f"--web.listen-address={self.url.removeprefix('http://')}",
            "--cluster.listen-address=",
        ]
        with subprocess.Popen([self._program, *options]) as process:
            try:
                until(self._answers)
                yield
            finally:
                process.kill()

    def alert(self, name, instance, *, resolved=False, **labels):
        alert = {"labels": {"alertname": name, "instance": instance, **labels}, "startsAt": self._started}
        self._ask("alerts", [alert | ({"endsAt": iso(time.time() - 0.01)} if resolved else {})])

    def silence(self, instance):
        matcher = {"name": "instance", "value": instance, "isRegex": False}
        times = {"startsAt": self._started, "endsAt": iso(time.time() + 600)}
        self._ask("silences", {"matchers": [matcher], "createdBy": "test", "comment": "work", **times})

    def _answers(self):
        with suppress(OSError):
            return self._ask("status")

    def _ask(self, path, body=None):
        headers = {"Content-Type": "application/json"}
        request = Request(f"{self.url}/api/v2/{path}", body and json.dumps(body).encode(), headers)
        with build_opener(ProxyHandler({})).open(request, timeout=10) as answer:
            return answer.read()
