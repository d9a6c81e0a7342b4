"""Every setting of a run, and how recipes and options combine into them."""

from fedflock.settings.schema import HeadSettings, NetworkSettings, SearchSettings, Settings
from fedflock.settings.sources import Overrides, resolve, to_toml, with_values

__all__ = [
    "HeadSettings",
    "NetworkSettings",
    "Overrides",
    "SearchSettings",
    "Settings",
    "resolve",
    "to_toml",
    "with_values",
]
