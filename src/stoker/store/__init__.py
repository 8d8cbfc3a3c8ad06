"""What was asked for and what happened, in SQLite. No request waits for it."""
