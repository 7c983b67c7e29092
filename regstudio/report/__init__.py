"""Builders of format-independent documents that describe results, for the window and all exports."""
