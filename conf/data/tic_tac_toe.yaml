# Tic-tac-toe endgames: 958 boards, 9 categorical features, 2 outcomes.
loader: gpuants.data.bundled.tic_tac_toe
n_clusters: 2
scale: none
