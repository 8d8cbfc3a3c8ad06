"""Endpoints: each has a fleet for each revision that may run, and a slot for each replica."""
