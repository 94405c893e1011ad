"""The HTTP service: thin routes around the served models."""
