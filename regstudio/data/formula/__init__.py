"""Parses and evaluates formulas and expressions."""
