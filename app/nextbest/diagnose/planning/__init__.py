"""The expected cost of each next test, by exact dynamic programming or by lookahead."""
