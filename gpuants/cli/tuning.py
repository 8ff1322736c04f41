"""Tuning a method with Optuna. A trial is one setting, scored by the mean over its seeds.

The sampler is seeded, so a resumed tuning asks for the same trials and finds their runs stored.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from gpuants.cli.application import Task
from gpuants.cli.grid import expand_jobs, sweeper_params
from gpuants.cli.overrides import values
from gpuants.cli.quoting import literal
from gpuants.cli.request import Request
from gpuants.cli.sweep import Sweep
from gpuants.cli.terminal import progress_bar
from gpuants.engine.core.parameters import integer
from gpuants.study.files import write_atomically
from gpuants.study.job import Job
from gpuants.study.plan import PlannedRun, missing_runs
from gpuants.study.ranking import check_rank_by, lower_is_better
from gpuants.study.results import Results
from gpuants.text import counted

# Every trial runs all the values of these.
_REPEATED = ("seed", "data", "data.seed", "data.path")
_CHANGE_THE_COST = ("method.n_clusters", "method.objective", "method.metric", "method.p", "data.")


def run_tuning(
    task: Task, context: HydraContext, config: DictConfig, sampler: optuna.samplers.BaseSampler
) -> int:
    """Run the trials, and return the number of runs that failed."""
    request, options = task.request, config.hydra.sweeper
    _check_options(options)
    sweep, space = Sweep(task, context, config), _search_space(request)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    distributions = {key: _distribution(override) for key, override in space.items()}
    judge = _Judge(sweep, options.direction, list(space))

    def ask() -> list[tuple[optuna.Trial, list[Job]]]:
        n_trials = min(options.n_jobs, options.n_trials - len(study.get_trials(deepcopy=False)))
        trials = [study.ask(distributions) for _ in range(n_trials)]
        return [(trial, _jobs(request, _setting(space, trial.params))) for trial in trials]

    asked = ask()
    first = sweep.plan_first([job for _, jobs in asked for job in jobs])
    sweep.store.refresh({run.key: run.source for run in first})
    if sweep.store.outdated:
        raise ValueError(
            f"{sweep.folder.path} holds a tuning from before the code of an estimator or a measure "
            "changed, which is left as it is: choose another hydra.sweep.dir"
        )
    unmet = set(sweep.store.records)  # Stored runs that no trial has asked for yet.
    runs: dict[tuple[str, ...], PlannedRun] = {}
    n_repeats = len(asked[0][1])
    with sweep.begun(first):
        each = counted(n_repeats, "run")
        print(f"{counted(options.n_trials, 'trial')} of {each} in {sweep.folder.path}.", flush=True)
        with progress_bar(options.n_trials * n_repeats, "Tuning") as bar:
            while asked:
                planned = [sweep.planner.plan(jobs) for _, jobs in asked]
                new = [run for members in planned for run in members]
                runs |= {run.job.overrides: run for run in new}
                was_replaying = bool(unmet)
                unmet -= {run.key for run in new}
                if was_replaying and not unmet:  # Refuses runs whose defaults have since changed.
                    missing_runs(list(runs.values()), sweep.store)
                # While some are unmet, the folder may be another sweep's, so nothing is added.
                if not unmet and (untried := _untried(new, sweep)):
                    sweep.execute(untried, bar)
                for (trial, _), members in zip(asked, planned, strict=True):
                    study.tell(trial, *judge.outcome(members))
                bar.update((asked[-1][0].number + 1) * n_repeats - bar.n)
                asked = ask()
        missing_runs(list(runs.values()), sweep.store)  # Refuses a folder with unmet runs.
        best = _save_best(study, space, judge, sweep)
        n_failed = sweep.finish(list(runs.values()))
    print(best, end="")
    return n_failed


def _untried(runs: Sequence[PlannedRun], sweep: Sweep) -> list[PlannedRun]:
    distinct = {run.key: run for run in runs if run.key}
    return [
        run
        for key, run in distinct.items()
        if key not in sweep.store.records and key not in sweep.failures
    ]


class _Judge:
    """Scores trials so that higher is better. The first trial to finish settles the column."""

    def __init__(self, sweep: Sweep, direction: str | None, tuned: list[str]) -> None:
        self._sweep, self._direction, self._tuned = sweep, direction, tuned
        self.column, self.sign = "", 1

    def outcome(self, runs: Sequence[PlannedRun]) -> tuple[float | None, optuna.trial.TrialState]:
        results = Results(runs, self._sweep.store, self._sweep.failures)
        if len(results.finished) == len(runs):
            if not self.column:
                self._choose_column(results)
            score = results.table[self.column].astype(float).mean(skipna=False)
            if not math.isnan(score):
                return self.sign * score, optuna.trial.TrialState.COMPLETE
        return None, optuna.trial.TrialState.FAIL

    def _choose_column(self, results: Results) -> None:
        check_rank_by(self._sweep.rank_by, results.measures)
        has = results.table.notna().all()
        default = "ari" if has["ari"] else "cost" if results.job(0).is_tour else "silhouette"
        self.column = self._sweep.rank_by or default
        # A silhouette can be missing for one setting alone, which found a single cluster.
        if not has[self.column] and self.column != "silhouette":
            raise ValueError(f"these runs have no {self.column} to tune by: set another rank_by")
        changing = [key for key in self._tuned if key.startswith(_CHANGE_THE_COST)]
        if self.column == "cost" and changing:
            raise ValueError(f"costs do not compare across {changing[0]}: set another rank_by")
        is_minimised = (
            self._direction == "minimize" if self._direction else lower_is_better(self.column)
        )
        self.sign = -1 if is_minimised else 1


def _check_options(options: DictConfig) -> None:
    for name in ("n_trials", "n_jobs"):
        integer(1).check(f"hydra.sweeper.{name}", options[name])
    if options.direction not in (None, "maximize", "minimize"):
        raise ValueError(
            f"hydra.sweeper.direction must be maximize or minimize, got {options.direction!r}"
        )


def _search_space(request: Request) -> dict[str, Override]:
    given = {each.key_or_group: each for each in (*sweeper_params(request), *request.overrides)}
    space = {
        key: each
        for key, each in given.items()
        if each.is_sweep_override() and key not in _REPEATED
    }
    if request.config.study.arms or {"method", "method.estimator"} & space.keys():
        raise ValueError("hydra/sweeper=optuna tunes one method at a time, and takes no arms")
    if not space:
        raise ValueError("there is nothing to tune: give a range, as 'method.alpha=interval(0,3)'")
    return space


def _distribution(override: Override) -> BaseDistribution:
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        assert sweep.start is not None and sweep.end is not None
        if isinstance(sweep.start, int) and isinstance(sweep.end, int):  # int(interval(1,9))
            return IntDistribution(sweep.start, sweep.end, log="log" in sweep.tags)
        return FloatDistribution(sweep.start, sweep.end, log="log" in sweep.tags)
    # Other values go by position, since they may be lists. A range's positions have an order.
    n_values = len(values(override))
    if n_values == 0:
        raise ValueError(f"{override.input_line} has no values")
    if isinstance(sweep, RangeSweep):
        return IntDistribution(0, n_values - 1)
    return CategoricalDistribution(range(n_values))


def _setting(space: dict[str, Override], drawn: dict[str, Any]) -> dict[str, Any]:
    setting = {}
    for key, override in space.items():
        sweep = override.value()
        if isinstance(sweep, IntervalSweep):
            setting[key] = drawn[key]
        else:  # Not `values`, which would shuffle a shuffle() anew for each trial.
            setting[key] = sorted(values(override), key=_order)[drawn[key]]
    return setting


def _order(value: Any) -> tuple[float, str]:
    return value if isinstance(value, int | float) else math.inf, repr(value)


def _jobs(request: Request, setting: dict[str, Any]) -> list[Job]:
    """As a sweep over one value, each key gets its column in results.csv."""
    chosen = [f"++{key}=choice({literal(value)})" for key, value in setting.items()]
    return expand_jobs(replace(request, arguments=[*request.arguments, *chosen]))


def _save_best(study: optuna.Study, space: dict[str, Override], judge: _Judge, sweep: Sweep) -> str:
    """Stage optimization_results.yaml, and return the same for the terminal."""
    if not study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]):
        return ""
    setting, value = _setting(space, study.best_params), judge.sign * study.best_value
    found = {"name": "optuna", "score": judge.column, "best_params": setting, "best_value": value}
    path = sweep.folder.staging / "optimization_results.yaml"
    write_atomically(path, OmegaConf.to_yaml(found).encode())
    words = " ".join(f"{key}={literal(each)}" for key, each in setting.items())
    return f"\nThe best trial has {judge.column} {value:.6g}: {words}\n"
