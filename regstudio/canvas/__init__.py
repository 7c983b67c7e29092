"""Renders figures to the screen and to PNG, SVG and PDF."""
