"""What is worth a notice, when it goes, and how it is written."""
