# Shelokar's method with the improved settings of Zhou's lecture, which cluster poorly.
estimator: gpuants.Shelokar
update: zhou
n_ants: 100
n_elite: 2
q0: 0.9
evaporation: 0.1
initial_pheromone: 0.01
deposit: inverse
mutation_rate: 0.1
