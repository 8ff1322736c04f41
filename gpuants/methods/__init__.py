"""The algorithms, each written once against the operations, with its estimator."""
