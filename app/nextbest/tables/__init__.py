"""Reading files and DataFrames into typed columns."""
