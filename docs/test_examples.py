"""`make docs`: run every notebook, and each page's Python blocks as one script."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    p: p.read_text(encoding="utf-8") for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def names_in(page):
    """What the blocks of a page in docs/ define, once they have run."""
    names = {"__name__": __name__}
    exec("\n".join(BLOCK.findall(PAGES[ROOT / "docs" / page])), names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path):
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[page]):
        assert (page.parent / link).exists()
    script = "\n".join(BLOCK.findall(PAGES[page]))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    NotebookClient(notebook).execute(cwd=tmp_path)
