"""The fitting engine: preprocessing, validation, hyperparameter search and analysis of fitted runs."""
