"""Positions panels, axes and legends."""
