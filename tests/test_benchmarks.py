import runpy
import socket
from pathlib import Path

import pytest

ISOLATION = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "isolation.py"))


@pytest.fixture
def isolated(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo")])
    for name, value in ISOLATION["SWITCHES"].items():
        monkeypatch.setenv(name, value)
    assert ISOLATION["is_isolated"]()
    return monkeypatch


def test_ray_is_refused_beside_another_interface(isolated):
    isolated.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(SystemExit, match="only loopback"):
        ISOLATION["require_isolation"]()


def test_ray_is_refused_with_its_statistics_on(isolated):
    isolated.setenv("RAY_USAGE_STATS_ENABLED", "1")
    with pytest.raises(SystemExit, match="only loopback"):
        ISOLATION["require_isolation"]()
