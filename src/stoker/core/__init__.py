"""Every decision, as a function of a snapshot and a time."""
