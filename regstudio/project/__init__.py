"""The project state, its file format, and operations on all of its runs."""
