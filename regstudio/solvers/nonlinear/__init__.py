"""Nonlinear least squares: the local solver, the search for starting values and profile intervals."""
