# The genetic algorithm of GA2C2A alone: it searches for one seed object a cluster.
estimator: gpuants.GeneticClustering
