"""Drawing backends and fonts."""
