"""Makes what is running agree with what was asked for. It alone starts and stops replicas."""
