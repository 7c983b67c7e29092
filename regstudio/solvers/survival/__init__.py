"""Estimators for right-censored times: the Cox model, Kaplan-Meier curves and concordance."""
