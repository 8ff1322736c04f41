# Sorting ants on a grid: Lumer and Faieta's rule (SACA). Finds the number of clusters.
estimator: gpuants.LumerFaieta
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
