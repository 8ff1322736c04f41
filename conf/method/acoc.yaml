# Ants label objects by pheromone and by distance to the clusters' means (Kao and Cheng; Sudakov).
estimator: gpuants.ACOC
