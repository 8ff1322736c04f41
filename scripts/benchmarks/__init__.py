"""The parts of scripts/benchmark.py. Each takes the command's options and prints Markdown."""
