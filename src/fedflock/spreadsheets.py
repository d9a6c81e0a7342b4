"""CSV cells that a spreadsheet shows as text rather than runs as a formula."""

import re

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def text_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def path_cell(path: str) -> str:
    """Still a path to the same file."""
    return f"./{path}" if _FORMULA.match(path) else path
