import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fedflock
from fedflock.federation.forks import can_fork
from fedflock.federation.local import LocalFederation
from fedflock.federation.seam import Request

pytestmark = pytest.mark.skipif(not can_fork(), reason="Forks are used on Linux only.")


class Where(Request):
    key: str = "a"
    trouble: str = ""

    def fork_key(self, site):
        return self.key

    def answer(self, site):
        if self.trouble == "error":
            raise ValueError(site)
        if self.trouble == "death":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"site": np.array(site), "process": np.array(os.getpid())}


@pytest.fixture
def federation():
    with LocalFederation({str(site): site for site in range(20)}, 2) as federation:
        yield federation


def test_forks_answer_in_order_once_this_process_has_warmed_up(federation):
    for key, is_forked in [("a", False), ("a", True), ("b", False), ("b", True)]:
        replies = list(federation.each(Where(key=key), range(19, 3, -1)))
        assert [reply["site"] for reply in replies] == list(range(19, 3, -1))
        assert {reply["process"] != os.getpid() for reply in replies} == {is_forked}


@pytest.mark.parametrize(("trouble", "error"), [("error", ValueError), ("death", MemoryError)])
def test_trouble_in_a_fork_reaches_the_caller(federation, trouble, error):
    federation.total(Where())
    with pytest.raises(error):
        federation.total(Where(trouble=trouble))


def test_forks_end_when_their_parent_is_killed():
    program = """
import os, signal
from test_forks import LocalFederation, Where
federation = LocalFederation({str(site): site for site in range(20)}, 2)
print([int(federation.total(Where())["site"]) for _ in range(2)], flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    # The output ends only when every process that inherited it has.
    command, here = [sys.executable, "-c", program], Path(__file__).parent
    done = subprocess.run(command, cwd=here, capture_output=True, timeout=60, check=False)
    assert done.stdout == b"[190, 190]\n"


def test_forks_change_no_bit_of_a_network(bars, tmp_path):
    tiny = {"network.rounds": 3, "network.width": 4, "image.size": 16, "alone": 0}
    for workers in (1, 2):
        options = {"sites": 12, "search": "none", "quiet": True}
        fedflock.train(bars, tmp_path / str(workers), set=tiny | {"workers": workers}, **options)
    assert (tmp_path / "1/model.onnx").read_bytes() == (tmp_path / "2/model.onnx").read_bytes()
