"""Risk models, and the kernel regression that predicts the indirect features."""
