# Lumer-Faieta with a mixed distance, a sigmoid, memory and a forced drop.
estimator: gpuants.LumerFaieta
outputs: gpuants.report.grid.write_outputs
single_run: {n_snapshots: 40}
cosine_weight: 0.5
response: sigmoid
memory_size: 8
max_carry: 1000
