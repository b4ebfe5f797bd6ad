import pytest

from aitia_services.agent.alarms import fleet, liaison, live, player
from aitia_services.coalition.incidents import conducting, convening
from tests.infrastructure.fixtures import database_url, kafka, postgresql  # noqa: F401


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    """Shorter pauses, and more patience with a peer that is merely short of CPU."""
    for module, name, seconds in (
        (player, "_QUIET_SECONDS", 0.3),
        (player, "_RETRY_SECONDS", 0.2),
        (liaison, "_RETRY_SECONDS", 0.2),
        (liaison, "_AFRESH_SECONDS", 60),
        (live, "_REVISION_SECONDS", 0.2),
        (fleet, "_WATCH_SECONDS", 0.1),
        (conducting, "_ASSEMBLY_SECONDS", 0.3),
        (convening, "_PING_SECONDS", 20),
    ):
        monkeypatch.setattr(module, name, seconds)
