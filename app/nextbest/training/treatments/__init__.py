"""Learning what a treatment does from the column that says who had it."""
