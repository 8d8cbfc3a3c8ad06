"""One machine: its cards, downloads and environments, and its workers, commands, containers and tasks."""
