"""What follows a fit: covariance, tests, predictions and effects. This layer knows nothing of printing."""
