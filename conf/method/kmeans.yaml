# Baseline: scikit-learn k-means, the best of n_init starts.
estimator: gpuants.methods.baselines.KMeansBaseline
