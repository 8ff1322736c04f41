# Baseline: FasterPAM from the kmedoids package.
estimator: gpuants.methods.baselines.KMedoidsBaseline
