"""Continuous laws, and censoring and truncation over any of them."""

from glmle.distributions.continuous.catalogue import LAWS, make_law
from glmle.distributions.continuous.distribution import CensoredDistribution
from glmle.distributions.continuous.law import Law

__all__ = ["LAWS", "CensoredDistribution", "Law", "make_law"]
