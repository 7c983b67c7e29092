"""The interactive plot widget."""
