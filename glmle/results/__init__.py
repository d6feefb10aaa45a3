"""The one results class, assembled from a file for each topic."""

from glmle.results.core import trace_frame
from glmle.results.selection import lr_test
from glmle.results.whole import MLEResults

__all__ = ["MLEResults", "lr_test", "trace_frame"]
