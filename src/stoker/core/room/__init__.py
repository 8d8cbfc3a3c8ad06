"""Who has room on the cards: what an apply may promise, who is placed, and who gives way."""
