"""What statsmodels and its neighbours look for in `model.data`."""

from __future__ import annotations

from collections import OrderedDict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from glmle.design.dataset import Dataset
from glmle.design.layout import LEVEL, Layout
from glmle.design.table import Table
from glmle.design.values import Labels
from glmle.errors import DataError
from glmle.inference.specification import Specification


class ModelData:
    def __init__(self, spec: Specification, response: str) -> None:
        self._spec, self.ynames = spec, response
        self.xnames = self.param_names = self.cov_names = list(spec.names)

    @cached_property
    def design_info(self) -> patsy.DesignInfo:
        """The formula's columns as patsy describes them. It can build them for new rows."""
        return _design_info(self._spec.dataset, self._spec.equations[0].layout)

    @property
    def model_spec(self) -> patsy.DesignInfo:
        return self.design_info

    @property
    def row_labels(self) -> pd.Index:
        return self._spec.dataset.only_part("row_labels").reading.table.index

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the fitted rows of the columns that the model reads."""
        table = self._spec.dataset.only_part("frame").reading.table
        columns = {name: table.values(name) for name in self._spec.dataset.recipe.columns}
        return pd.DataFrame({name: x for name, x in columns.items() if x.ndim == 1}, index=table.index, copy=True)


class _Factor:
    """One of a model's variables, in patsy's protocol for factors."""

    origin = None

    def __init__(self, dataset: Dataset, key: str) -> None:
        self.dataset, self.code = dataset, key

    def name(self) -> str:
        return self.code

    def eval(self, state: Any, data: Any) -> pd.Series | pd.DataFrame:
        """Its values with what the fitted rows taught it, and missing where the row is incomplete."""
        dataset, key, table = self.dataset, self.code, Table.of(data)
        if key in dataset.terms_across_rows() and not dataset.is_repeated_by(table, key):
            raise DataError(f"{key} depends on other rows, so new rows cannot give it. Make it a column.")
        dataset.confirm_functions([key])
        reading = dataset.recipe.read_new(table, [key], {})
        values = reading.values.get(key, np.zeros(0))
        if isinstance(values, Labels):
            values = np.array(values.levels, dtype=object)[values.codes]
        complete = pd.Series(values, reading.kept) if values.ndim == 1 else pd.DataFrame(values, reading.kept)
        return complete.reindex(range(table.size)).set_axis(table.index)


def _design_info(dataset: Dataset, layout: Layout) -> patsy.DesignInfo:
    # An ordered model's cuts follow the formula's columns, and are no part of them.
    subterms = [each for each in layout.subterms if LEVEL not in each.factors]
    widths = {name: width for each in subterms for name, width in zip(each.factors, each.widths)}
    factors = {name: _Factor(dataset, name) for name in widths}
    infos = {
        factor: patsy.FactorInfo(factor, "categorical", {}, categories=layout.levels[name])
        if name in layout.levels
        else patsy.FactorInfo(factor, "numerical", {}, num_columns=widths[name])
        for name, factor in factors.items()
    }
    codings: dict[Any, list[Any]] = OrderedDict()
    for subterm in subterms:
        matrices = {
            factors[name]: patsy.ContrastMatrix(coding.toarray(), [""] * coding.shape[1])
            for name, coding in subterm.codings.items()
        }
        info = patsy.SubtermInfo([factors[name] for name in subterm.factors], matrices, len(subterm.positions))
        codings.setdefault(patsy.Term([factors[name] for name in subterm.term or subterm.factors]), []).append(info)
    return patsy.DesignInfo(layout.names[: sum(len(each.positions) for each in subterms)], infos, codings)
