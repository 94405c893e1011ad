"""A trained model: fitting it, storing it, and the set that is being served."""
