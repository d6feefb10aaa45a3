"""The one results class, assembled from a file for each topic."""

from glmle.results.core import trace_frame
from glmle.results.mle_results import MLEResults
from glmle.results.selection import lr_test, vuong

__all__ = ["MLEResults", "lr_test", "trace_frame", "vuong"]
