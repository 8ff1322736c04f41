"""Batched operations, one a module: each CUDA launcher stands beside its CPU twin."""
