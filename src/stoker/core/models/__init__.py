"""What a model needs in order to run: its files, its imports, its engine and its torch."""
