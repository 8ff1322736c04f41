from dataclasses import replace

import numpy as np
import pytest

from gpuants import ACOC
from gpuants.data import bundled
from gpuants.engine.core.result import TRACE
from gpuants.report.convergence import RunHistory, run_convergence_sections
from gpuants.study.job import Run

UNTIMED = RunHistory(
    np.array([9.0, 7, 7, 6, 5]), np.empty(0, TRACE), cost=4, evaluations=50, seconds=1
)


def test_without_a_trace_iterations_are_evenly_spread():
    assert UNTIMED.best_so_far("iteration").x.tolist() == [1, 2, 3, 4, 5]
    assert UNTIMED.best_so_far("evaluations").x.tolist() == [10, 20, 30, 40, 50]
    # The last gain came after the search, as a relabelling does.
    times = [UNTIMED.seconds_to(target) for target in (100, 7, 4.5, 3)]
    assert times == pytest.approx([0.2, 0.4, 1, np.inf])


def test_a_trace_places_the_iterations_within_the_runs_share_of_the_time():
    trace = np.zeros(2, TRACE)
    trace["iteration"], trace["seconds"], trace["evaluations"] = (2, 4), (6, 8), (30, 40)
    timed = replace(UNTIMED, trace=trace)
    assert timed.best_so_far("seconds").x == pytest.approx([0.3, 0.6, 0.7, 0.8, 1])
    assert timed.traced("evaluations", "entropy").x == pytest.approx([30, 40])


def test_a_single_run_draws_its_ants_and_pheromone_against_evaluations():
    iris = bundled.iris()
    model = ACOC(max_iter=12, record_every=3, random_state=0, device="cpu").fit(iris.X)
    run = Run(iris, model, "acoc", options={"convergence": "evaluations"})
    [section] = run_convergence_sections(run)
    lines = [line for panel in section.figure.axes for line in panel.lines]
    assert lines[0].get_xdata() == pytest.approx(model.n_ants * np.arange(1, 13))
    for line, name in zip(lines[1:], ("iteration_best", "iteration_mean", "entropy"), strict=True):
        assert line.get_xdata() == pytest.approx(model.trace_["evaluations"])
        assert line.get_ydata().tolist() == model.trace_[name].tolist()


def test_a_search_that_never_gained_gets_a_sentence_and_no_figure():
    iris = bundled.iris()
    model = ACOC(1, max_iter=5, random_state=0).fit(iris.X)
    (section,) = run_convergence_sections(Run(iris, model, "acoc"))
    assert section.figure is None
    assert "first of 5 iterations" in section.text
