"""The kinds of place where a workload can run, behind one small interface."""
