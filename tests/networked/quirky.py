"""`python quirky.py QUIRK ARGUMENTS...`: the real command, with one thing changed."""

import atexit
import os
import signal
import sys
import time

import numpy as np

from fedflock.cli import main


def _on_first_features(action):
    from fedflock.learners.head.requests import SumFeatures

    answer, pending = SumFeatures.answer, [action]

    def changed(self, site):
        reply = answer(self, site)
        return pending.pop()(reply) or reply if pending else reply

    SumFeatures.answer = changed


def dies():
    _on_first_features(lambda _: os.kill(os.getpid(), signal.SIGKILL))


def stalls():
    """Until the test makes the file `go` beside the site's folder."""

    def stall(_):
        while not os.access(f"{sys.argv[2]}/../go", os.F_OK):
            time.sleep(0.02)

    _on_first_features(stall)


def bloats():
    _on_first_features(lambda reply: reply | {"gram": np.zeros(2_000_000, np.float32)})


def boasts():
    from fedflock.runs.networked.site import SiteSamples

    describe = SiteSamples.describe
    SiteSamples.describe = lambda self: describe(self) | {"samples": 10**9}


def watched():
    """Say which heavy libraries were loaded, and every address that was looked up or called."""

    def hook(event, arguments):
        if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            place = arguments[:2] if event == "socket.getaddrinfo" else arguments[1]
            print(f"network: {place[0]}", file=sys.stderr)

    sys.addaudithook(hook)
    heavy = {"torch", "optuna", "fastapi"}
    atexit.register(lambda: print(f"loaded: {sorted(heavy & set(sys.modules))}", file=sys.stderr))


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
