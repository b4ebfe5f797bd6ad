import os
import sys
from pathlib import Path

import pytest

from tests.deploy.image import Image
from tests.deploy.kubernetes import Kubernetes
from tests.deploy.programs import ROOT, need_root, run
from tests.infrastructure.fixtures import unless_named

pytest_ignore_collect = unless_named(Path(__file__).parent)


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """Built once. With IMAGE_DIR it is kept there, and a later run builds over it."""
    need_root()
    built = Image(Path(os.environ.get("IMAGE_DIR") or tmp_path_factory.mktemp("image")))
    built.build()
    return built


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def topologies(tmp_path_factory):
    """Takes domains of the demo network, and gives Helm's options for their slices."""
    folder = tmp_path_factory.mktemp("slices")
    network = ROOT / "services/aitia_services/demo/network.yaml"
    run(Path(sys.executable).with_name("aitia"), "import", network, "--slices", folder)
    return lambda *domains: [f"--set-file=domains.{name}.topology={folder / name}.yaml" for name in domains]
