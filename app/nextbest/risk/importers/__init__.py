"""Importing a fitted classifier as a risk model.

`adopt` matches it to the spec, with the help of `categories`. `translate` then tries to compile it:
a `from_*` module reads its trees, `tracing` works out how its `preprocessing` encodes the features,
and `flatten` rewrites the splits. A classifier that cannot be compiled is called in batches.
"""
