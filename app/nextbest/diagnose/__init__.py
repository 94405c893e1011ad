"""Naming the next test that is worth its price, or a final class."""
