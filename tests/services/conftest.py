import pytest

from tests.infrastructure.fixtures import database_url, postgresql  # noqa: F401
from tests.services.site import write_site


@pytest.fixture
def config(tmp_path):
    return write_site(tmp_path)
