# Zhou's colour table: 59 rows, 3 features, no true labels.
loader: gpuants.data.bundled.three_colour
n_clusters: 4
scale: none
