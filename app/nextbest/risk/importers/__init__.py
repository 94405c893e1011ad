"""Taking on a fitted classifier: matching it to the spec, and importing its trees."""
