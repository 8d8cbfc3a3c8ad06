"""The request path: route, hold, forward. It signals demand, and never starts or stops anything."""
