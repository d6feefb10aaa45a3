"""Every Python block of the README and the manual runs, and prints what the text block after it shows."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import pyplot

import glmle

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in page.read_text("utf-8")
]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    with pd.option_context("display.width", 120, "display.max_columns", 20):
        for code, shown in BLOCK.findall(page.read_text("utf-8")):
            exec(code, names)
            assert capsys.readouterr().out.split() == shown.split(), code
    pyplot.close("all")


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
