"""Pins and fetches models that live elsewhere: on the Hugging Face Hub, in a bucket, on the web or in MLflow.

The server uses `fetcher`. All that talks to a network runs in a process of its own, from `__main__`.
"""
