"""What the exponential families of a GLM share."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from glmle.arrays import Array, PerRow
from glmle.distributions.base import REAL, Distribution, Etas, NaturalParameters, Response, Setting
from glmle.distributions.derivatives import Derivatives
from glmle.distributions.links import Link
from glmle.distributions.records import Counterpart


class Family(Distribution):
    """A family with a link. Its log-likelihood, less the constant, is minus half the deviance.

    The response has "y" and may have "size", a prior weight that divides the variance.
    """

    quantities: tuple[str, ...] = ("mean",)
    leverage_is_expected = has_deviance = True
    canonical_link: str
    # The links under which its log-likelihood need not be concave.
    nonconcave_links: tuple[str, ...] = ()
    mean_name = "mean"
    mean_range = (0.0, np.inf)
    # Whether prior weights count as observations in the plug-in dispersion of R's log-likelihood.
    sizes_are_counts = True
    # Whether R's drop1, add1 and step estimate the dispersion anew for each model.
    profiles_dispersion = False

    def __init__(self, link: Link, *, free_dispersion: bool = False, quasi: bool = False) -> None:
        self.link, self.quasi = link, quasi
        self.free_dispersion = self.counts_dispersion = free_dispersion or quasi
        self.multimodal = link.name == "cauchit" or link.name in self.nonconcave_links
        self.domain = self._domain()
        self.takes_exposure = link.name == "log"
        of_means = "risk ratio" if self.mean_name == "p" else "ratio of means"
        self.ratio_name = {"logit": "odds ratio", "cloglog": "hazard ratio", "log": of_means}.get(link.name)

    @property
    def name(self) -> str:
        return f"{'quasi ' * self.quasi}{type(self).__name__} with link {self.link.name}"

    @property
    def family(self) -> Family:
        return self

    @property
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""
        return self.link.name == self.canonical_link

    def _domain(self) -> tuple[float, float]:
        lowest, highest = self.mean_range
        if self.link.name == "identity":
            return lowest, highest
        if self.link.name == "inverse" and lowest < 0:
            return -np.inf, np.inf
        if highest == 1 and self.link.ends != (0, 1):
            edge = float(self.link.eta(1.0))
            return (edge, np.inf) if self.link.ends[1] == 0 else (self.link.lowest_eta, edge)
        return self.link.lowest_eta, np.inf

    @abstractmethod
    def variance(self, mean: PerRow) -> PerRow: ...

    @abstractmethod
    def unit_loglike(self, prepared: Any, eta: PerRow) -> Derivatives:
        """Minus half the unit deviance, with its derivatives in the predictor."""

    @abstractmethod
    def saturated(self, response: Response, dispersion: float) -> PerRow:
        """Each row's log-likelihood when its mean is its response."""

    def initial_mean(self, response: Response) -> Array:
        """The means from which R starts its iterations."""
        return response["y"]

    def derivatives(self, prepared: Any, etas: Etas) -> Derivatives:
        (eta,) = etas
        unit = self.unit_loglike(prepared, eta)
        if self.domain != REAL:
            inside = (eta >= self.domain[0]) & (eta <= self.domain[1])
            unit = unit._replace(value=np.where(inside, unit.value, -np.inf))
        return unit * prepared["size"] if "size" in prepared else unit

    def constant(self, response: Response) -> PerRow:
        return self.saturated(response, 1.0)

    def information(self, response: Response, etas: Etas) -> tuple[PerRow, ...]:
        return (response.get("size", 1.0) * self.unit_information(etas[0]),)

    def unit_information(self, eta: PerRow) -> PerRow:
        # A row with no variance is certain, or is held on the edge by a row of zeros, and tells nothing.
        slope, variance = self.link.expand(eta).slope, self.row_variance(eta)
        return np.where((slope != 0) & (variance > 0), slope * (slope / variance), 0.0)

    def working_response(self, response: Response) -> Array:
        return self.guess_from(self.initial_mean(response))

    def guess_from(self, means: Array) -> Array:
        """The predictors that give these means."""
        eta = self.link.eta(means)
        usable = np.isfinite(eta) & (eta >= self.domain[0]) & (eta <= self.domain[1])
        if usable.all():
            return eta
        # A Gaussian response may lie outside the range of its link.
        return np.where(usable, eta, np.median(eta[usable]) if usable.any() else self.link.eta(0.5))

    def units(self, etas: Etas) -> tuple[PerRow, ...]:
        room = np.minimum(etas[0] - self.domain[0], self.domain[1] - etas[0])
        if self.link.name in ("identity", "inverse") and np.all(np.isinf(room)):
            room = np.abs(etas[0])
        return (np.where(np.isfinite(room) & (room > 0), room, 1.0),)

    def quantity(self, which: str, etas: Etas, setting: Setting) -> PerRow:
        return self.link.mean(self._defined(etas[0]))

    def _defined(self, eta: PerRow) -> PerRow:
        # Squaring would map an impossible predictor to a plausible mean.
        return np.where(eta < 0, np.nan, eta) if self.link.name == "sqrt" else eta

    def quantity_range(self, which: str, setting: Setting) -> tuple[PerRow, PerRow]:
        return self.mean_range

    def quantity_derivatives(self, which: str, etas: Etas, setting: Setting) -> Derivatives:
        return self.link.expand(self._defined(etas[0]))

    def quantity_interval(self, which: str, etas: Etas, at: Derivatives, margin: Array) -> tuple[PerRow, PerRow] | None:
        if self.link.name == "inverse" and self.mean_range[0] < 0:
            return None
        # As R's users do: the predictor's interval, carried through the link.
        reach = np.where(margin == 0, 0.0, margin / np.abs(at.slope))
        first, second = (self.link.mean(np.clip(etas[0] + side * reach, *self.domain)) for side in (-1, 1))
        return np.minimum(first, second), np.maximum(first, second)

    def counterpart(self, response: Response, constants: Etas) -> Counterpart:
        return Counterpart(type(self).__name__, self.link.name, response["y"])

    def pooled(self, response: Response, offset: PerRow) -> tuple[PerRow, PerRow] | None:
        size = response.get("size", 1.0)
        return (size * response["y"], size) if offset is None else None

    def error(self, response: Response, eta: PerRow) -> Array:
        """The response less its mean."""
        return response["y"] - self.link.mean(eta)

    def row_variance(self, eta: PerRow) -> PerRow:
        return self.variance(self.link.mean(eta))

    def residual(self, kind: str, response: Response, etas: Etas) -> Array:
        error = self.error(response, etas[0])
        if kind == "response":
            return error
        if kind == "deviance":
            return np.sign(error) * np.sqrt(np.maximum(-2 * self.loglike(self.prepare(response), etas), 0))
        if kind == "working":
            return np.where(error == 0, 0.0, error / self.link.expand(etas[0]).slope)
        return np.where(error == 0, 0.0, error * np.sqrt(response.get("size", 1.0) / self.row_variance(etas[0])))

    def natural(self, etas: Etas) -> NaturalParameters:
        return {self.mean_name: (self.link.mean(etas[0]), (0,), self.mean_range)}
