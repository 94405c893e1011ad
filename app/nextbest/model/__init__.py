"""A trained model: the public `Model`, and training one."""
