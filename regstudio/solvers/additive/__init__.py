"""Additive models: spline bases, their design matrix, and smoothness selection by REML."""
