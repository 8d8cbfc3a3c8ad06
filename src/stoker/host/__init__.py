"""One machine: its cards, its copies of models, and its worker processes."""
