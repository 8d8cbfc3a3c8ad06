"""What jobs, pipelines and sweeps do next."""
