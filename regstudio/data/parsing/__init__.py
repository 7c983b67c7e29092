"""Parses columns of strings into numbers, dates and categories."""
