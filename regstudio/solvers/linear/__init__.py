"""Solvers for linear and generalized linear models."""
