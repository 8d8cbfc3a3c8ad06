"""Runs in the model's own environment: loading, forking and batching.

It imports nothing else of Stoker's, and uses relative imports, so that the folder can be copied elsewhere and run.
"""
