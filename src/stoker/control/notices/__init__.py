"""Tells webhooks of budgets, failures, idle spend and coming expiry."""
