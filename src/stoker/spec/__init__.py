"""What the user writes, as typed values."""
