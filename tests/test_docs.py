"""Every Python block of the README and the manual runs, prints the text after it, and draws the figure after that.

`python tests/test_docs.py [page ...]` draws the figures again.
"""

import contextlib
import inspect
import io
import json
import re
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image, PngImagePlugin

import glmle

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text("utf-8")
]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```\n)?(?:\n!\[.*?\]\((.*?)\))?", re.DOTALL)


def run_examples(page):
    """Run each block in turn, and yield what it printed, what the page shows, and its figure's path, if any."""
    names = {"__name__": "example"}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for code, shown, figure in BLOCK.findall(page.read_text("utf-8")):
            with (
                pd.option_context("display.width", 120, "display.max_columns", 20),
                pyplot.rc_context({"figure.figsize": (6, 3.4)}),
                contextlib.redirect_stdout(io.StringIO()) as printed,
            ):
                exec(code, names)
            yield printed.getvalue(), shown, page.parent / figure if figure else None
            pyplot.close("all")


def outline(figure):
    """A figure's labels and the sizes of its lines and bars, which unlike pixels hold across matplotlib versions."""
    labels, sizes = [], []
    for ax in figure.axes:
        labels += [ax.get_xlabel(), ax.get_ylabel(), *ax.get_legend_handles_labels()[1]]
        shapes = [line.get_xydata() for line in ax.lines] + [bar.get_bbox().get_points() for bar in ax.patches]
        sizes += [float(np.nansum(np.abs(shape))) for shape in shapes]
    return {"labels": labels, "sizes": sizes}


def save_with_outline(figure, path):
    drawn, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    figure.savefig(drawn, dpi=110)
    notes.add_text("outline", json.dumps(outline(figure)), zip=True)
    # A palette makes the file a third of the size.
    Image.open(drawn).convert("RGB").quantize(128).save(path, pnginfo=notes, optimize=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_give_what_the_page_shows(page):
    with contextlib.closing(run_examples(page)) as examples:
        for printed, shown, path in examples:
            assert printed.split() == shown.split()
            if path:
                with Image.open(path) as image:
                    saved, drawn = json.loads(image.info["outline"]), outline(pyplot.gcf())
                assert drawn["labels"] == saved["labels"], path
                assert drawn["sizes"] == pytest.approx(saved["sizes"], rel=1e-4), path


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: glmle\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(glmle.__all__)


def test_every_public_name_has_a_docstring():
    for name in glmle.__all__:
        public = getattr(glmle, name)
        assert public.__doc__, name
        for attribute in dir(public) if inspect.isclass(public) and not issubclass(public, Exception) else ():
            member = inspect.getattr_static(public, attribute)
            if not attribute.startswith("_") and (
                inspect.isroutine(member) or isinstance(member, property | cached_property)
            ):
                assert inspect.getdoc(getattr(public, attribute)), f"{name}.{attribute}"


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        for _, _, path in run_examples(page):
            if path:
                save_with_outline(pyplot.gcf(), path)
