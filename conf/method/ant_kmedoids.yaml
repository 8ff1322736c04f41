# A colony with local search for medoids, under any metric; metric=path finds shapes.
estimator: gpuants.AntKMedoids
