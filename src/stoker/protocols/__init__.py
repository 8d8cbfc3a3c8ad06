"""Stoker's request format and those of other platforms, to and from what a replica takes and gives."""
