"""Advising a whole file of people, on every core or on a cluster, in a way that can resume."""
