"""Inference for a fit with absorbed effects, which equals that for a fit with dummies."""
