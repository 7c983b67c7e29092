"""Scores a fitted run on later rows, and compares it with its refit."""
