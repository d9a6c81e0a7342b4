"""How much memory this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def allowed_bytes() -> int:
    """The least of the machine's memory, a container's limit and the process's own."""
    return min([sys.maxsize, *_system_limits(), *_group_limits()])


def _system_limits() -> Iterator[int]:
    if sys.platform != "win32":
        import resource

        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if (limit := resource.getrlimit(resource.RLIMIT_DATA)[0]) > 0:
            yield limit


def _group_limits() -> Iterator[int]:
    """Of Linux control groups, in either version. A group is bound by all those above it."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents) if file else ():
                with suppress(OSError, ValueError):  # "max" is no limit.
                    yield int((_GROUPS / controller / folder / str(file)).read_text())
