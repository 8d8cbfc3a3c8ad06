"""The order and the cards of the runs and notebooks that wait."""
