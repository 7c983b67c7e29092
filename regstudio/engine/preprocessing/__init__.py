"""Turns a request and a table into a design matrix and a target vector."""
