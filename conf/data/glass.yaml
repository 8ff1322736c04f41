# Glass fragments: 214 rows, 9 features, 6 types.
loader: gpuants.data.bundled.glass
n_clusters: 6
scale: none
