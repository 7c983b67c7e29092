"""The data side panel."""
