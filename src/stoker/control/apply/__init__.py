"""From a file's contents to a stored change. `applying` calls the rest in order."""
