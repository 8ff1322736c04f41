"""The published methods: ACOC's speed, the clusters of ants on a grid, and tours."""

import os
from functools import partial
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.preprocessing import minmax_scale, scale

import gpuants
from benchmarks.array_acoc import CardColony, NumpyColony
from benchmarks.clocks import clocked, fastest
from benchmarks.output import header, in_seconds, is_installed, rounded, row
from gpuants.backend.device import select_device
from gpuants.data import bundled, generated
from gpuants.data.tsplib import read_tsplib
from gpuants.metrics import f_measure
from gpuants.ops.distances.pairwise import plan_distances
from gpuants.ops.distances.space import make_space

ACOC_SIZES = [(1_000_000, 2, 2), (200_000, 4, 5), (100_000, 8, 8), (50_000, 64, 50)]
N_TIMED = 4  # Iterations, of which the quickest counts.
# Proven optimal lengths, from TSPLIB (Reinelt 1991).
OPTIMA = {"berlin52": 7542, "kroA100": 21282, "si175": 21407, "att532": 27686, "gr666": 294358}
OPTIMA |= {"dsj1000": 18660188, "pr1002": 259045, "pr2392": 378032}


def acoc(options):
    """ACOC's iterations beside NumPy code, or on a card beside CuPy, JAX and torch."""
    baselines, n_ants, every = {"NumPy": NumpyColony}, 64, 1
    if options.device == "gpu":
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would claim 75% of the card.
        libraries = filter(is_installed, ("cupy", "jax", "torch"))
        baselines = {library: partial(CardColony, library) for library in libraries}
        n_ants, every = 256, 20  # Timed together, so that the wait for the host hardly counts.
    sizes, n_ants, every = ([(300, 2, 3)], 4, 1) if options.quick else (ACOC_SIZES, n_ants, every)
    header("Rows, features, k, update", "`ACOC`", *baselines)
    for (n, d, k), update in product(sizes, ("shared", "per_ant")):
        if not options.picks(name := f"{n:,}, {d}, {k}, {update}"):
            continue
        X, millions = make_blobs(n, d, centers=k, random_state=0)[0], n * n_ants / 1e6
        model = gpuants.ACOC(k, update=update, n_ants=n_ants, max_iter=N_TIMED * every)
        states = gpuants.simulate(model.set_params(device=options.device, random_state=0), X, every)
        ours = np.diff([state.seconds for state in states]).min() / every
        cells = []
        for make in baselines.values():
            try:
                colony = make(X, k, n_ants, update == "shared")
                theirs = min(clocked(colony.iterate)[0] for _ in range(N_TIMED))
            except Exception as error:  # A peer may lack its compiler, the card, or memory.
                cells.append(f"skipped: {error!r:.200}")
                continue
            # The costs after as many iterations show that the work is the same.
            costs = f"cost ratio {model.history_[N_TIMED - 1] / colony.best:.2f}"
            cells.append(f"{rounded(millions / theirs)} (1/{theirs / ours:.1f}), {costs}")
        row(name, rounded(millions / ours), *cells)


def distances(options):
    """A float32 matrix of Minkowski distances, beside SciPy's cdist or on a card torch's."""
    device = select_device(options.device)
    n = 16_384 if device.is_gpu and not options.quick else 2048
    matrix = device.xp.empty((n, n), np.float32)

    def milliseconds(step):
        seconds, _ = fastest(lambda: (step(), device.to_host(matrix[0, :1])), min_calls=3)
        return rounded(1000 * seconds)

    header(f"{n:,} points: features, order", "gpuants, ms", "`cdist`, ms")
    for d, p in [(2, 2), (2, 3), (16, 3)]:
        X = np.random.default_rng(0).normal(size=(n, d))
        space = make_space(X, "minkowski", p).on(device, np.float32)
        steps = [plan_distances(device, space, space.rows[:n], matrix)]
        if not device.is_gpu:
            steps.append(partial(cdist, X, X, "minkowski", p=p))
        elif is_installed("torch"):
            import torch

            rows = torch.as_tensor(X, dtype=torch.float32, device="cuda")
            steps.append(partial(torch.cdist, rows, rows, p=p))
        row(f"{d}, {p}", *map(milliseconds, steps))


def grids(options):
    """The mean F-measure, and the clusters found, of ants that sort on a grid."""
    sets = bundled.iris(), bundled.wine(), bundled.glass(), generated.square1()
    # As in conf/method/improved_saca.yaml.
    improved = {"response": "sigmoid", "cosine_weight": 0.5, "memory_size": 8, "max_carry": 1000}
    usual = {"dissimilarity_scale": 0.2, "window_size": 3, "max_carry": None}
    methods = {
        "`LumerFaieta`": gpuants.LumerFaieta,
        "`LumerFaieta`, conventional settings": partial(gpuants.LumerFaieta, **usual),
        "improved SACA": partial(gpuants.LumerFaieta, **improved),
        "`ATTA`": gpuants.ATTA,
        "`ATTA`, cosine on standardised features": partial(gpuants.ATTA, metric="cosine"),
        "`EntropyAnts`": gpuants.EntropyAnts,
        "`HeapAnts`": gpuants.HeapAnts,
        "`FuzzyAnts`": gpuants.FuzzyAnts,
    }

    def score(name, known):
        seeds = range(2 if options.quick else 20)
        models = [methods[name](random_state=seed, device=options.device) for seed in seeds]
        gpuants.fit_many(models, (scale if "cosine" in name else minmax_scale)(known.X))
        measure = np.mean([f_measure(known.truth, model.labels_) for model in models])
        return f"{measure:.3f} ({rounded(np.mean([model.n_clusters_ for model in models]))})"

    header("Method", "Iris", "Wine", "Glass", "Square1")
    for name in filter(options.picks, methods):
        row(name, *(score(name, known) for known in sets))


def _steps_a_second(colony, X):
    """With an ant for each city. Whole fits are timed, longer ones until one takes a second."""
    n_iter = 1
    while (seconds := clocked(colony(n_iter).fit, X)[0]) < 1:
        n_iter = int(n_iter * min(10, max(2, 1.2 / seconds)))
    return len(X) ** 2 * n_iter / seconds


def _tour_speeds(options, X):
    """Steps a second of MAX-MIN without local search, ours and colonyx's."""
    settings = {"metric": "euc_2d", "local_search": False, "device": options.device}
    gpuants.AntTSP(max_iter=1, **settings).fit(X)  # It compiles.
    yield _steps_a_second(lambda n: gpuants.AntTSP(max_iter=n, random_state=0, **settings), X)
    if is_installed("colonyx"):
        from colonyx._colonyx import AntColony

        colony = partial(AntColony, len(X), variant="mmas", use_two_opt=False, random_state=0)
        yield _steps_a_second(colony, np.floor(cdist(X, X) + 0.5).tolist())


def tours(options):
    """AntTSP against TSPLIB's optima, and its ants' speed beside colonyx's."""
    names = filter(options.picks, OPTIMA)
    problems = {name: read_tsplib(options.data / f"tsplib/{name}.tsp") for name in names}
    header("Problem", "Gap after 1,000 iterations", "Time")
    for name, problem in problems.items():
        colony = partial(gpuants.AntTSP, device=options.device, **problem.method_settings)
        colony(max_iter=1).fit(problem.X)  # It compiles.
        models = [colony(max_iter=1000, random_state=seed) for seed in range(3)]
        seconds = np.mean([clocked(model.fit, problem.X)[0] for model in models])
        gap = np.mean([model.length_ for model in models]) / OPTIMA[name] - 1
        row(name, f"{gap:.2%}", in_seconds(seconds))
    header("Problem", "`AntTSP`, million steps a second", "colonyx")
    for name in filter(options.picks, ("berlin52", "kroA100", "pr1002")):
        row(name, *(rounded(rate / 1e6) for rate in _tour_speeds(options, problems[name].X)))
