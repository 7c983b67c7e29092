"""Maximum likelihood for targets with more than two classes."""
