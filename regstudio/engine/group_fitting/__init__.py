"""Fits one model per level of `Request.by`."""
