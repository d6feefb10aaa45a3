"""The likelihood of a model whose first predictor has an effect for each level of some large factors.

A vector of effects has those of the largest factor, the *lead*, followed by those of the *rest*.
"""
