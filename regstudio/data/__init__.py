"""Reads tables, infers their column types and evaluates formulas and preparation steps."""
