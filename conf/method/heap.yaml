# Ants pile objects into heaps, and k-means refines them (AntClass). Finds the number of clusters.
estimator: gpuants.HeapAnts
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
