"""`schedule` and `cron`, as people write them."""
