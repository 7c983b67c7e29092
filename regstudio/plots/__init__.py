"""Data and results described as figures."""
