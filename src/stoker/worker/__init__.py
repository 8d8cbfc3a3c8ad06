"""Runs in the model's own environment: loading, forking and batching.

It imports nothing else of Stoker's, and uses relative imports, so that launch.py can run it from any environment
with Python 3.10 or later.
"""
