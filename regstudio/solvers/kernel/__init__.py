"""Kernel methods: support vector regression and Gaussian processes."""
