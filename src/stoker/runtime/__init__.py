"""The server inside an image: the gateway in front of one model's worker, started as a platform starts a container."""
