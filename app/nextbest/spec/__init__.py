"""model.toml, and the features that it declares."""
