"""Absorbed fixed effects and instruments, as variants of least squares and Poisson regression."""
