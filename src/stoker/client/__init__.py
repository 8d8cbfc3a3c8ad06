"""Talks to a server. The command line is built on it."""
