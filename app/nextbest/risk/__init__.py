"""Risk models, which give the probability of the outcome for rows of features."""
