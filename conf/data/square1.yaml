# Handl's four Gaussians on a square.
loader: gpuants.data.generated.square1
n_samples: 1000
seed: 0
n_clusters: 4
scale: none
