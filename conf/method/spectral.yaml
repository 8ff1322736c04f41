# Baseline: scikit-learn spectral clustering on a nearest-neighbour graph.
estimator: gpuants.methods.baselines.SpectralBaseline
