"""Summaries, tables and plots. This layer knows nothing of how the maximum was found."""
