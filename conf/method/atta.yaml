# Adaptive sorting ants (Handl, Knowles, Dorigo). Finds the number of clusters.
estimator: gpuants.ATTA
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
