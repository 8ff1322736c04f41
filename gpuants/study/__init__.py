"""Runs and sweeps: planning, running, storing and statistics."""
