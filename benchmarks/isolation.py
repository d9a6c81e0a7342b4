"""Ray listens on outside addresses and probes cloud metadata, so it gets loopback and no more."""

import os
import shutil
import socket
import subprocess
import sys

SWITCHES = {
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_UNSHARE = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_REFUSAL = "This needs a network namespace with only loopback: Linux, root, unshare and iproute2."


def is_isolated() -> bool:
    interfaces = [name for _, name in socket.if_nameindex()]
    return interfaces == ["lo"] and SWITCHES.items() <= os.environ.items()


def require_isolation() -> None:
    if not is_isolated():
        sys.exit(_REFUSAL)


def restart_isolated() -> None:
    """Replace this process with the same command in a namespace of its own, or exit."""
    probe = [*_UNSHARE, sys.executable, __file__]
    environment = os.environ | SWITCHES
    if not shutil.which("unshare") or subprocess.run(probe, env=environment).returncode:
        sys.exit(_REFUSAL)
    os.execvpe("unshare", [*_UNSHARE, sys.executable, *sys.argv], environment)


if __name__ == "__main__":
    sys.exit(not is_isolated())
