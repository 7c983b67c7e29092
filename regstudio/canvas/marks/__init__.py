"""Draws each type of mark."""
