# Heap ants that start fuzzy c-means (Kanade and Hall). Finds the number of clusters.
estimator: gpuants.FuzzyAnts
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
