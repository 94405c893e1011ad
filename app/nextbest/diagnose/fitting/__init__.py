"""Learning a belief model from a table."""
