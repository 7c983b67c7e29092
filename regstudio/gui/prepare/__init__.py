"""Data preparation menus, dialogs and request edits, shared by the data and table panels."""
