"""This machine. Stoker itself places the work."""
