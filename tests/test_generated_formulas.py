"""Generated expressions and dtypes against an evaluation in plain Python, one row at a time.

A generated node is its text with a function of one row. To those functions, None is a missing value.
"""

import math
import operator
import random

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import glmle

GRADES = ["low", "mid", "high"]
NOT_OBJECTS = {"x.1": "float64", "k": "Int64", "id": "Int64", "ok": "boolean"}
BIG = 10**17
# R's order of operators. A node is bracketed only where that order needs it.
OR, AND, NOT, COMPARISON, SUM, PRODUCT, SPECIAL, SIGN, POWER, ATOM = range(10)


def make_rows(rng, size):
    choices = {
        "x.1": lambda: rng.gauss(0, 1),
        "dose": lambda: rng.choice([0.1, 0.2, 0.3, 0.7]),
        "k": lambda: rng.randrange(0, 120, 17),
        "id": lambda: BIG + rng.randrange(9),
        "ok": lambda: rng.random() < 0.5,
        "my g": lambda: rng.choice("abc"),
        "grade": lambda: rng.choice(GRADES),
    }
    rows = [{name: None if rng.random() < 0.06 else draw() for name, draw in choices.items()} for _ in range(size)]
    return [row | {"y": rng.gauss(0, 1)} for row in rows]


def arrow(values):
    return pd.arrays.ArrowExtensionArray(values)


def make_frame(rng, rows, is_new=False):
    ranked = pd.CategoricalDtype(GRADES, ordered=True)
    dtypes = {
        "x.1": ["float64", "Float64", "double[pyarrow]", "object"],
        "dose": ["float64", "float32", "Float32", "float[pyarrow]"],
        "k": ["float64", "Int8", "UInt8", "int16[pyarrow]", "object"],
        "id": ["Int64", "UInt64", "int64[pyarrow]", "object"],
        "ok": ["boolean", "bool[pyarrow]", "object"],
        "my g": ["object", "string", "category", pd.ArrowDtype(pa.string())],
        # New rows may come as text, or with another order.
        "grade": [ranked, "object", pd.CategoricalDtype(sorted(GRADES), ordered=True)] if is_new else [ranked],
        "y": ["float64"],
    }
    frame = pd.DataFrame(
        {name: pd.Series([row[name] for row in rows], dtype=rng.choice(each)) for name, each in dtypes.items()}
    )
    if rng.random() < 0.3 and frame.grade.dtype == "category":
        frame["grade"] = arrow(pa.array(frame.grade))
    if rng.random() < 0.2:
        frame["x.1"] = arrow(pa.array([math.nan if row["x.1"] is None else row["x.1"] for row in rows]))
    return frame


def strict(function):
    return lambda *values: None if None in values else function(*values)


def both(a, b):
    return False if a is False or b is False else None if None in (a, b) else True


def either(a, b):
    return True if a is True or b is True else None if None in (a, b) else False


def chosen(test, yes, no):
    return None if test is None else yes if test else no


def smaller(*values):
    return min((value for value in values if value is not None), default=None)


def infix(symbol, binding, function, left, right):
    sides = [text if own >= least else f"({text})" for (text, own, _), least in [(left, binding), (right, binding + 1)]]
    if binding == COMPARISON and left[1] == COMPARISON:
        sides[0] = f"({sides[0]})"
    return f"{sides[0]} {symbol} {sides[1]}", binding, lambda row: function(left[2](row), right[2](row))


def call(pattern, function, *nodes):
    return pattern.format(*(node[0] for node in nodes)), ATOM, lambda row: function(*(node[2](row) for node in nodes))


def column(text, name=None):
    return text, ATOM, operator.itemgetter(name or text)


def constant(value):
    return repr(value), ATOM, lambda row: value


def number(rng, depth):
    if not depth:
        return rng.choice(
            [
                column("x.1"),
                column("k"),
                column("`x.1`", "x.1"),
                infix("-", SUM, strict(operator.sub), column("id"), constant(BIG)),
            ]
        )
    a, b, test = number(rng, depth - 1), number(rng, rng.randrange(depth)), condition(rng, depth - 1)
    remainder = infix("%%", SPECIAL, strict(operator.mod), column("id"), constant(4))
    return rng.choice([
        infix("+", SUM, strict(operator.add), a, b),
        infix("-", SUM, strict(operator.sub), a, test),
        infix("+", SUM, strict(operator.add), test, condition(rng, 0)),
        infix("*", PRODUCT, strict(operator.mul), a, rng.choice([b, test])),
        infix("*", PRODUCT, strict(operator.mul), a, remainder),
        infix(rng.choice(["^", "**"]), POWER, strict(operator.pow), call("({})", lambda v: v, a), constant(2)),
        (f"-{a[0] if a[1] >= SIGN else f'({a[0]})'}", SIGN, lambda row: strict(operator.neg)(a[2](row))),
        call(rng.choice(["ifelse", "np.where"]) + "({}, {}, {})", chosen, test, a, b),
        call(rng.choice(["pmax({}, {})", "np.maximum({}, {})"]), strict(max), a, b),
        call(rng.choice(["pmin({}, {}, na.rm = TRUE)", "np.fmin({}, {})"]), smaller, a, b),
        call(rng.choice(["abs({})", "({}).abs()"]), strict(abs), a),
    ])  # fmt: skip


def condition(rng, depth):
    symbol, compare = rng.choice([("<", operator.lt), (">=", operator.ge), ("==", operator.eq), ("!=", operator.ne)])
    if not depth:
        by_rank = strict(lambda a, b: compare(GRADES.index(a), GRADES.index(b)))
        labels = column(rng.choice(["`my g`", "Q('my g')"]), "my g")
        return rng.choice([
            column("ok"),
            infix(symbol, COMPARISON, strict(compare), column("dose"), constant(rng.choice([0.1, 0.3]))),
            infix(symbol, COMPARISON, strict(compare), column("id"), constant(BIG + 3)),
            infix(symbol, COMPARISON, by_rank, column("grade"), constant("mid")),
            infix("!=", COMPARISON, strict(operator.ne), labels, constant("b")),
            infix("%in%", SPECIAL, lambda v, _: v in (0.1, 0.7), column("dose"), ("c(0.1, 0.7)", ATOM, id)),
            call("{}.isin(['a', 'c'])", strict(lambda v: v != "b"), labels),
            call("is.na({})", lambda v: v is None, column("k")),
        ])  # fmt: skip
    a, b = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
    return rng.choice([
        infix("&", AND, both, a, b),
        infix("|", OR, either, a, b),
        (f"!{a[0] if a[1] >= NOT else f'({a[0]})'}", NOT, lambda row: strict(operator.not_)(a[2](row))),
        call("(~({}))", strict(operator.not_), a),
        infix(symbol, COMPARISON, strict(compare), number(rng, depth - 1), constant(0.37)),
    ])  # fmt: skip


def design_of(rows, terms):
    """With NaN in the rows that a missing value leaves incomplete."""
    values = np.array([[1, *(term[2](row) for term in terms)] for row in rows], dtype=float)
    return np.column_stack([values, values[:, 1] * values[:, 2]])


@pytest.mark.parametrize("seed", range(120))
def test_generated_formulas_and_dtypes(seed):
    rng = random.Random(seed)
    rows, new_rows = make_rows(rng, 60), make_rows(rng, 8)
    first, second, test, subset = number(rng, 3), number(rng, 2), condition(rng, 2), condition(rng, 1)
    terms = [
        first,
        infix("+", SUM, strict(operator.add), second, constant(1)),
        infix("*", PRODUCT, strict(operator.mul), constant(1), test),
    ]
    formula = "y ~ I({}) * I({}) + I({})".format(*(term[0] for term in terms))
    design, y = design_of(rows, terms)[:, [0, 1, 2, 4, 3]], np.array([row["y"] for row in rows])
    kept = ~np.isnan(design).any(axis=1) & [subset[2](row) is True for row in rows]
    if not kept.any():
        kept, subset = ~np.isnan(design).any(axis=1), ("y == y",)
    frame, beta = make_frame(rng, rows), np.array([rng.gauss(0, 1) for _ in range(5)])
    sources = [frame]
    if seed % 6 == 0:
        # Dask would turn a column of Python objects into text.
        sources.append(
            dd.from_pandas(
                frame.astype({name: each for name, each in NOT_OBJECTS.items() if frame[name].dtype == "object"}),
                npartitions=3,
            )
        )
    if seed % 6 == 1:
        schema = {"dose": pl.Float32, "k": pl.Int8, "grade": pl.Enum(GRADES)}
        sources.append(pl.DataFrame(rows, schema_overrides=schema))

    for source in sources:
        model = glmle.Normal.from_formula(formula, source, subset=subset[0], sigma=1.0)
        assert model.nobs == kept.sum(), formula
        assert_allclose(model.score(beta), design[kept].T @ (y - design @ beta)[kept], rtol=1e-9, err_msg=formula)
        expected = design_of(new_rows, terms)[:, [0, 1, 2, 4, 3]] @ beta
        assert_allclose(model.predict(beta, make_frame(rng, new_rows, is_new=True)), expected, err_msg=formula)
