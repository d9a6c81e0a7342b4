import pytest
from networked.harness import (
    COLUMNS,
    SITES,
    Deployment,
    write_scene_sites,
    write_sites,
    write_tables,
)
from synthetic import as_options

STANDING = ("--stay", "--set", "policy.inspected=true")


@pytest.fixture(scope="session")
def site_data(tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("sites"))


@pytest.fixture
def deployment(tmp_path, site_data, untrained_backbones):
    with Deployment(tmp_path, site_data) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def standing(tmp_path_factory, site_data, untrained_backbones):
    """Three sites with images, which stay from run to run and allow inspection."""
    with Deployment(tmp_path_factory.mktemp("standing"), site_data) as deployment:
        for site in SITES:
            deployment.join(site, *STANDING)
        yield deployment


@pytest.fixture(scope="module")
def standing_tables(tmp_path_factory):
    tables = write_tables(tmp_path_factory.mktemp("tables"))
    with Deployment(tmp_path_factory.mktemp("standing"), tables) as deployment:
        for site in SITES:
            deployment.join(site, *STANDING, *as_options(COLUMNS), data=tables / f"{site}.csv")
        yield deployment


@pytest.fixture(scope="module")
def standing_objects(tmp_path_factory, untrained_backbones):
    data = write_scene_sites(tmp_path_factory.mktemp("objects"))
    with Deployment(tmp_path_factory.mktemp("standing"), data) as deployment:
        for site in SITES:
            deployment.join(site, *STANDING)
        yield deployment
