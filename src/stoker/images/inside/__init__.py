"""What runs inside a build. It imports only what the image's server has."""
