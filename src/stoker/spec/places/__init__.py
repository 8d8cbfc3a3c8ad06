"""The pools that are elsewhere: a cluster, one machine, or a managed platform."""
