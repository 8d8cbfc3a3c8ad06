"""Other tools' files: reads them into one small model of pod sets, edits their text, and writes YAML."""
