# A genetic algorithm that hands its clusters over to heap ants.
estimator: gpuants.GA2C2A
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
