"""A model's own Python environment: what it is made from, and building it once."""
