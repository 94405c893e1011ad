"""The user's own classifier: matching it to the spec, and compiling it where it is trees."""
