"""Cancellable linear algebra that releases the GIL."""
