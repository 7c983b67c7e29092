"""The model contract, the registry and one file per model."""
