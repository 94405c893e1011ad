"""Writing a plan for each person in a file, on every core or on a cluster, with checkpoints."""
