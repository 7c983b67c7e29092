"""The window's panels. They share the session and never import each other."""
