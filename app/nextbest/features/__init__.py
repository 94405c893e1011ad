"""model.toml, feature types, and the way from named values and tables to arrays."""
