"""Pricing the ways to go on: exactly, or by looking ahead."""
