# Air routes by passengers, distance and duration: 1,709 rows, no true labels.
loader: gpuants.data.bundled.routes
columns: null
n_clusters: auto
scale: standard
