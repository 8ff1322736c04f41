# Two interleaved half circles.
loader: gpuants.data.generated.moons
n_samples: 500
noise: 0.05
seed: 0
n_clusters: 2
scale: none
