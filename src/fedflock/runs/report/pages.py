"""Fill templates, escaping every value, with the style and parts that all reports share."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from fedflock.metrics.scored import opening
from fedflock.progress import duration, printable
from fedflock.runs.report.pictures import photo_url


def render_page(package: str, template: str, **values: Any) -> str:
    """`template` lies in the `templates` folder of `package`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("fedflock.runs.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent="{:.1%}".format,
        thousands="{:,}".format,
        points=points,
        counted=counted,
        byte_size=byte_size,
        brief=brief,
        duration=duration,
        opening=opening,
        photo_url=photo_url,
    )
    # File names can hold control characters, and bytes that are no text at all.
    return printable(environment.get_template(template).render(values))


def points(difference: float) -> str:
    """A difference of two shares, in percentage points."""
    rounded = round(100 * difference, 1)
    return f"{rounded:+.1f}".replace("-", "\N{MINUS SIGN}") if rounded else "0.0"


def counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def brief(value: object) -> str:
    """A setting's value, with no more digits than a reader wants."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)
