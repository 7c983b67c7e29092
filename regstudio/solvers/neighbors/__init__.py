"""Nearest-neighbor search and local regression."""
