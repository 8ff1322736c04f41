# Fisher's irises: 150 rows, 4 features, 3 species.
loader: gpuants.data.bundled.iris
n_clusters: 3
scale: none
