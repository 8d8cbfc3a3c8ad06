"""Docker and Podman, driven through their own command lines. Nothing here knows of endpoints."""
