"""Carries requests to endpoints that are HTTP servers, and their answers back, as the bytes arrive."""
