"""Parameters, checks, batches, the colony loop and results."""
