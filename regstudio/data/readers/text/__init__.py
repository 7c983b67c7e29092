"""Readers for delimited and whitespace-aligned text."""
