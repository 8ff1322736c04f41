# Liu's sorting ants, which lower the entropy around them. Takes categories.
estimator: gpuants.EntropyAnts
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
categorical: true
