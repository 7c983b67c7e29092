"""Fits several models on the same folds and ranks them."""
