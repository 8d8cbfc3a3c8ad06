"""Runs workloads as pods of a Kubernetes cluster. `pool` puts the parts together.

A site is one namespace, reached through `api`. Its `depot` holds the files that pods need. `models`, `servers` and
`tasks` each run one kind of workload there, with what `pods` has for all three.
"""
