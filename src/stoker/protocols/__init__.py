"""Request formats, to and from instances."""
