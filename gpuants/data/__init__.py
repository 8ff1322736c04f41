"""Bundled data sets, and reading a user's table."""
