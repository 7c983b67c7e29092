"""What is derived from a run with `Request.by`: its groups' runs, coefficients and tests."""
