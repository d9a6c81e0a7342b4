import pytest
from networked.harness import SITES, Deployment, write_sites


@pytest.fixture(scope="session")
def site_data(tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("sites"))


@pytest.fixture
def deployment(tmp_path, site_data, untrained_backbones):
    with Deployment(tmp_path, site_data) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def standing(tmp_path_factory, site_data, untrained_backbones):
    """Three sites that stay from run to run, and allow inspection."""
    with Deployment(tmp_path_factory.mktemp("standing"), site_data) as deployment:
        for site in SITES:
            deployment.join(site, "--stay", "--set", "policy.inspected=true")
        yield deployment
