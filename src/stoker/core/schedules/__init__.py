"""What schedules and crons mean at a given time."""
