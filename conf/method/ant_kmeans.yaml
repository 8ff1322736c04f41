# Ants move centres and repair the clusters: lower sums of squares than k-means reaches.
estimator: gpuants.AntKMeans
