"""Cards: which a pool has, what runs on them, and how much of them a workload takes."""
