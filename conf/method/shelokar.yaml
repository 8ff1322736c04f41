# Ants label objects by pheromone alone, with a mutation search (Shelokar, Jayaraman and Kulkarni).
estimator: gpuants.Shelokar
