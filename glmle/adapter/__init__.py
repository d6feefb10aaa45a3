"""Where glmle meets statsmodels: its base classes, its result objects, and what its tools ask of a model."""
