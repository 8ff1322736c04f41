# Italian wines: 178 rows, 13 features, 3 cultivars.
loader: gpuants.data.bundled.wine
n_clusters: 3
scale: none
