"""Tasks that outlive the server. `detached` and `processes` are the server's side, and the rest the supervisor's.

A supervisor starts with no site-packages, so its side imports no third-party library.
"""
