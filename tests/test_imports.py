"""Imports point one way, those inside functions included."""

import ast
from pathlib import Path

import pytest

import fedflock

ROOT = Path(fedflock.__file__).parent
BASICS = {module.stem for module in ROOT.glob("[!_]*.py")}
LAYERS = [
    BASICS,
    {"data", "federation", "search", "recipes"},
    {"features"},
    {"metrics", "settings"},
    {"inference"},
    {"learners"},
    {"runs"},
    {"comparison"},
    {"cli"},
]
"""Each package may import those of earlier layers."""
PACKAGES = sorted(path.parent.name for path in ROOT.glob("*/__init__.py"))


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def strays(files, allowed):
    return [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in files
        for name in imports(file)
        if name.startswith("fedflock.") and name.split(".")[1] not in allowed
    ]


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_lower_layers(package):
    (level,) = (level for level, layer in enumerate(LAYERS) if package in layer)
    assert strays((ROOT / package).rglob("*.py"), {package}.union(*LAYERS[:level])) == []


def test_the_basics_import_no_package():
    assert strays(ROOT.glob("[!_]*.py"), BASICS) == []
