"""Puts the parts together in one event loop."""
