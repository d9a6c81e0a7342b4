import itertools
import re
import shlex
from pathlib import Path
from unittest.mock import patch

import nbformat
import pytest
from desk import Desk, furnish
from nbclient import NotebookClient

from fedflock.federation.strategies import STRATEGIES
from fedflock.learners.network.models import MODELS
from fedflock.settings import Settings
from fedflock.settings.sources import flatten

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("furniture"))


@pytest.fixture
def desk(furniture, tmp_path, monkeypatch):
    return Desk(furniture, tmp_path, monkeypatch)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def commands(page):
    """Each as words, without comments, variables, or pipes to and from it."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        words = shlex.split(re.sub(r"^\w+ \| |^([A-Z_]+=\S+ )+", "", line), comments=True)
        if words:
            yield list(itertools.takewhile(lambda word: word not in (">", "|"), words))


@pages_with("sh")
def test_the_commands_run(page, desk):
    for program, *words in commands(page):
        if program.endswith("fedflock"):
            desk.run(words)
        for word in [program, *words]:
            if word.startswith(("scripts/", "benchmarks/", "deploy/", "examples/", ".ci/")):
                assert (ROOT / word).exists(), word


@pages_with("python")
def test_the_python_examples_run(page, desk):
    with patch.dict(MODELS), patch.dict(STRATEGIES):
        exec("\n".join(blocks(page, "python")), {})


def test_the_notebook_runs_in_a_kernel(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    said = "".join(output.get("text", "") for output in outputs)
    results = [output.data["text/plain"] for output in outputs if "data" in output]
    assert "Sites alone" in said
    assert "Warning" not in said
    assert any(result.startswith("<LabelMetrics: accuracy 9") for result in results)


def test_every_setting_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    keys = {key for key, _ in flatten(Settings().model_dump())} - {"format"}
    assert {key for key in keys if f"`{key}" not in text} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]
