"""Residuals, classification metrics and the checks of a run."""
