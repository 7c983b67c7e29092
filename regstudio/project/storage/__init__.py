"""Reads and writes the project file."""
