"""An endpoint's addresses, and when its replicas start, sleep and multiply."""
