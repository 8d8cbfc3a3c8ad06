"""Stoker under faults, and over a long time. See the README beside this file."""
