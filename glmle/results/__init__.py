"""The one results class, assembled from a file for each topic."""

from glmle.results.core import trace_frame
from glmle.results.whole import MLEResults, lr_test

__all__ = ["MLEResults", "lr_test", "trace_frame"]
