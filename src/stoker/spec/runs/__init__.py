"""Jobs, pipelines and sweeps."""
