"""The mutable state behind the window: history, jobs, the draft request and autosave. It has no Qt."""
