"""Where a coordinator is reached."""

import ipaddress
import re
from typing import NamedTuple

from fedflock.errors import FedflockError

_ADDRESS = re.compile(
    r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<host>[a-z0-9][a-z0-9.-]{0,252})):(?P<port>[0-9]{1,5})"
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        found = _ADDRESS.fullmatch(text.strip().lower())
        if not found or not 0 < int(found["port"]) < 65_536:
            raise FedflockError(f"{text!r} is not HOST:PORT: give one such as hub.example:9092.")
        return cls(found["v6"] or found["host"], int(found["port"]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
