# The basic model of sorting ants, which piles up equal rows.
estimator: gpuants.Deneubourg
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
categorical: true
