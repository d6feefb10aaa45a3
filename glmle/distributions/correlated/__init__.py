"""Two equations whose errors are bivariate normal."""
