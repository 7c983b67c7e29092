"""Predictions for new rows, with intervals and extrapolation flags."""
