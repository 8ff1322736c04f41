# Gaussian blobs.
loader: gpuants.data.generated.blobs
n_samples: 1000
n_features: 2
centers: 4
cluster_std: 1.0
seed: 42
n_clusters: ${.centers}
scale: none
