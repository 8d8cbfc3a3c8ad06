"""Stoker beside other model servers, in one run. See README.md."""
