"""Importing a fitted classifier as a risk model. `adopt` does it, in three stages.

First, `inputs` gives it the columns that it names, as pandas reads them from the table, and
`trials` refuses it if that may not be what it was fitted on. `categories` reads what its encoders
and boosters know.

Then `translate` tries to compile it: a `from_*` module reads its trees, `tracing` works out how its
`preprocessing` encodes the features, and `flatten` rewrites the splits. A classifier that cannot be
compiled is called in batches.

Last, the `plausibility` of its risks is checked against the table's outcomes.
"""
