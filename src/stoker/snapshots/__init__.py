"""Folders named by their content. The client lists, hashes and streams them, and the server unpacks them."""
