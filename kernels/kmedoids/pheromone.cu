// AntKMedoids' pheromone and its stall test; see ops/kmedoids/pheromone.py. A block is a colony.
#include "core/colonies.cuh"
#pragma from gpuants.ops.kmedoids.ants import MIN_SAVING
#pragma from gpuants.ops.kmedoids.pheromone import BASE_LEVEL, STALL
#pragma from gpuants.ops.kmedoids.pheromone import MIN_SELECTION_WEIGHT, MAX_SELECTION_WEIGHT

extern "C" __global__ void test_stalls(long long n_ants, Colony* colonies, const double* costs,
                                       Stall* stalls) {
  Colony& colony = colonies[blockIdx.x];
  Stall& stall = stalls[blockIdx.x];
  if (colony.status == STOPPED) return;
  if (colony.best_cost < stall.milestone * (1 - stall.tolerance))
    stall.milestone = colony.best_cost, stall.n_stalled = 0;
  else
    ++stall.n_stalled;
  const bool is_easy = stall.n_stalled + 1 >= colony.n_iter;
  int patience = is_easy ? stall.patience_if_easy : stall.patience_if_agreed;
  for (int ant = 0; ant < n_ants; ++ant)
    if (costs[blockIdx.x * n_ants + ant] > colony.best_cost * (1 + MIN_SAVING))
      patience = stall.patience;
  if (stall.n_stalled >= patience || colony.best_cost == 0) colony.status = STOPPED;
}

extern "C" __global__ void deposit(long long n_ants, long long padded_k, long long n,
                                   const Colony* colonies, const int* medoids, double* levels) {
  const long long c = blockIdx.x;
  const Colony colony = colonies[c];
  if (colony.status == STOPPED) return;
  levels += c * n;
  const double evaporation = colony.evaporation;
  for (int item = threadIdx.x; item < n; item += blockDim.x) levels[item] *= 1 - evaporation;
  __syncthreads();
  // All deposits are equal, so their order cannot change a sum.
  for (long long task = threadIdx.x; task < n_ants * colony.n_clusters; task += blockDim.x) {
    const int medoid = medoids[(c * n_ants + task % n_ants) * padded_k + task / n_ants];
    if (medoid >= 0) atomicAdd(levels + medoid, evaporation / n_ants);
  }
}

extern "C" __global__ void weigh(long long n, const Colony* colonies, const double* levels,
                                 double* weights) {
  const Colony colony = colonies[blockIdx.x];
  if (colony.status == STOPPED) return;
  levels += blockIdx.x * n, weights += blockIdx.x * n;
  const double alpha = colony.alpha, base = BASE_LEVEL * colony.n_clusters / n;
  for (int item = threadIdx.x; item < n; item += blockDim.x) {
    const double share = (levels[item] + base) / (1 + base);
    const double weight = alpha == 1 ? share : fmax(pow(share, alpha), MIN_SELECTION_WEIGHT);
    weights[item] = fmin(weight, MAX_SELECTION_WEIGHT);
  }
}
