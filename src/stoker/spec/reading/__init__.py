"""What reads any key: the file's text and tree, single values, and their JSON Schema."""
