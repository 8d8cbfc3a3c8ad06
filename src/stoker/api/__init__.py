"""The control API. It is privileged, so it has a port of its own and always needs a token."""
