"""The model side panel."""
