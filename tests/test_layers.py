"""Imports run one way through the layers."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import glmle

PACKAGE = Path(glmle.__file__).parent
LAYERS = [
    {"arrays", "errors"},
    {"parallel", "runs"},
    {"algebra"},
    {"distributions", "design"},
    {"likelihood"},
    {"optimize"},
    {"inference"},
    {"adapter"},
    {"storage", "report"},
    {"results"},
    {"models"},
]
# What any layer may import of `distributions`: the contract and its tools, but no particular law.
GENERIC = {"base", "derivatives", "family", "numerical", "records", "rowwise"}
WITHOUT_LABELS = {"distributions", "likelihood", "optimize"}
MODULES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def imports_of(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", sorted(set().union(*LAYERS)))
def test_a_layer_imports_only_those_before_it(layer):
    depth = next(k for k, names in enumerate(LAYERS) if layer in names)
    imported = [
        name.split(".")
        for module in MODULES
        if module.parts[0].removesuffix(".py") == layer
        for name in imports_of(module)
    ]

    assert {parts[1] for parts in imported if parts[0] == "glmle" and parts[1:]} <= {layer}.union(*LAYERS[:depth])
    assert layer not in WITHOUT_LABELS or not {"pandas", "patsy", "statsmodels"} & {parts[0] for parts in imported}


def test_only_the_adapter_knows_statsmodels_models_and_results():
    # Its text tables, Kaplan-Meier curves and the like are plain utilities.
    theirs = tuple(f"statsmodels.{part}" for part in ("api", "base", "discrete", "formula", "genmod", "stats.contrast"))
    for module in MODULES:
        assert module.parts[0] == "adapter" or not any(name.startswith(theirs) for name in imports_of(module)), module


@pytest.mark.parametrize("module", [m for m in MODULES if m.parts[0] not in ("models", "distributions")], ids=str)
def test_generic_code_asks_the_distribution_and_never_recognises_it(module):
    imported = [name.split(".") for name in imports_of(module) if name.startswith("glmle.distributions")]
    probes = [
        ast.unparse(node)
        for node in ast.walk(ast.parse((PACKAGE / module).read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "getattr", "hasattr", "type")
        if re.search(r"(distribution|family|law|link)$", ast.unparse(node.args[0]))
    ]

    assert {parts[2] for parts in imported} <= GENERIC
    assert not probes


def test_every_module_has_a_layer():
    assert {module.parts[0].removesuffix(".py") for module in MODULES} == set().union(*LAYERS)


def test_the_extras_are_not_imported_until_they_are_needed():
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "dask", "polars"]))
import glmle
print(glmle.Poisson([1, 2, 3]).fit().summary())
"""
    assert "Poisson Results" in subprocess.check_output([sys.executable, "-c", script], text=True)
