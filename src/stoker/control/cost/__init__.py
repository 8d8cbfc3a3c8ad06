"""Keeps the ledger, and acts on what is in it."""
