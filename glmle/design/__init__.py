"""From a frame and a formula to design matrices. This layer knows nothing of distributions."""
