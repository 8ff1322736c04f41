"""Expanding a request into jobs.

Hydra composes once for each choice of config groups, and plain values are set on copies of that.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import MISSING, DictConfig, OmegaConf

from gpuants.cli.configs import GROUPS, Configs, resolving_hydra, without_key
from gpuants.cli.hydra_compat import MAX_JOBS
from gpuants.cli.overrides import count, find, spellings, values
from gpuants.cli.quoting import literal, quote_names
from gpuants.cli.request import PER_JOB, Request
from gpuants.study.job import Job, accepted_keys, unknown_key, with_defaults, without_defaults
from gpuants.study.old_folders import arms_as_stored

_TARGETS = {"data": "loader", "method": "estimator"}


def expand_jobs(request: Request, stored_overrides: Iterable[str] = ()) -> list[Job]:
    """Every job, in Hydra's order. The command line beats an arm, which beats the sweeper.

    `stored_overrides` are those of the runs that the sweep's folder already holds.
    """
    typed = [each for each in request.overrides if _shapes_jobs(request.configs, each)]
    shared: list[Override] = []
    arms: dict[str, list[Override]] = {"": []}
    if request.is_sweep:
        shared = sweeper_params(request)
        listed = arms_as_stored(request.settings("study.arms"), stored_overrides)
        arms = {str(name): _from_file(request, each) for name, each in listed.items()} or arms

    grids = {}
    for name, own in arms.items():
        merged = {each.key_or_group: each for each in (*shared, *own, *typed)}
        asked, arm_method = (find("method", each) for each in (typed, own))
        if asked and arm_method:  # Naming a method picks its arms, rather than relabelling others.
            if not set(values(arm_method)) <= set(values(asked)):
                continue
            merged["method"] = arm_method
        grids[name] = list(merged.values())
    if not grids:
        raise ValueError(f"none of this experiment's arms uses {asked and asked.input_line}")
    if sum(math.prod(map(count, grid)) for grid in grids.values()) > MAX_JOBS:
        raise ValueError(f"the sweep has more than {MAX_JOBS:,} jobs: split it")
    jobs = [job for name, grid in grids.items() for job in _expand(request, name, grid)]
    if not jobs:
        raise ValueError("the sweep has no jobs: one of its ranges is empty")
    # An experiment's key may be meant for a method or data set that the command line replaced.
    replaced = tuple(f"{group}." for group in GROUPS if find(group, typed))
    in_file = {each.key_or_group for each in itertools.chain(shared, *arms.values())}
    optional = {key for key in in_file if key.startswith(replaced) and not find(key, typed)}
    jobs = _without_foreign_keys(jobs, optional, request.notes)
    distinct = {
        (job.arm, (overrides := _arguments_for(request.configs, job))): replace(
            job, overrides=overrides
        )
        for job in jobs
    }
    return list(distinct.values())


def sweeper_params(request: Request) -> list[Override]:
    """The overrides in `hydra.sweeper.params`."""
    params = request.settings("hydra.sweeper.params") or {}
    lines = [
        f"{key}={value if isinstance(value, str) else literal(value)}"
        for key, value in params.items()
    ]
    return _from_file(request, lines)


def _expand(request: Request, arm: str, grid: list[Override]) -> Iterator[Job]:
    configs = request.configs
    is_structural = [configs.is_structural(each) for each in grid]
    plain = [each for each in grid if not configs.is_structural(each)]
    has_path = find("data.path", grid) is not None
    swept = [each.key_or_group for each in plain if each.is_sweep_override()]
    swept = [key for key in swept if key != "seed"]
    bases: dict[tuple[str, ...], tuple[DictConfig, Any, dict[str, str | None]]] = {}
    axes = [spellings(each) if configs.is_structural(each) else values(each) for each in grid]
    for point in itertools.product(*axes):
        choice = tuple(itertools.compress(point, is_structural))
        if choice not in bases:
            config = configs.compose(choice, has_path)
            options = {group: config.hydra.runtime.choices.get(group) for group in GROUPS}
            bases[choice] = config, _job_settings(config, options), options
        config, settings, options = bases[choice]
        given = {
            override.key_or_group: value
            for override, value, skip in zip(grid, point, is_structural, strict=True)
            if not skip
        }
        for key, value in given.items():
            settings = _with_value(settings, key.split("."), value)
        settings = _resolved(settings, config)
        data, method = settings["data"], settings["method"]
        if isinstance(data.get("path"), str) and data["path"] != MISSING:
            data = data | {"path": str(request.absolute(data["path"]))}
        yield Job(
            data_name=_name(configs, "data", options["data"], data),
            data=data,
            method_name=_name(configs, "method", options["method"], method),
            method=method,
            seed=settings["seed"],
            device=settings["device"],
            arm=arm,
            options=options,
            swept={key: given[key] for key in swept},
        )


def _job_settings(config: DictConfig, options: dict[str, str | None]) -> Any:
    settings: Any = OmegaConf.to_container(without_key(config, "hydra"))
    if options["method"] is None:
        # A saved config lists every default, which must not beat what a data file dictates.
        settings["method"] = without_defaults(settings["method"], settings["data"])
    return settings


def _name(configs: Configs, group: str, option: str | None, settings: dict[str, Any]) -> str:
    """The option's name, or the class's or function's where another replaces the option's own."""
    target = settings.get(_TARGETS[group])
    if option and configs.group_file(group, option)[0].get(_TARGETS[group], target) == target:
        return option
    return str(target).rpartition(".")[2]


def _with_value(settings: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    settings = settings if isinstance(settings, dict) else {}
    return settings | {path[0]: _with_value(settings.get(path[0]), path[1:], value)}


def _resolved(settings: dict[str, Any], config: DictConfig) -> dict[str, Any]:
    """A job's own keys with their interpolations resolved, which may refer to a default."""
    per_job = {key: settings[key] for key in PER_JOB}
    unresolved = [key for key, value in per_job.items() if "${" in repr(value)]
    if not unresolved:
        return per_job
    whole = OmegaConf.create(
        settings | {"method": with_defaults(settings["method"], settings["data"])}
    )
    with resolving_hydra(config):
        for key in unresolved:
            value = whole[key]
            if OmegaConf.is_config(value):
                resolved: Any = OmegaConf.to_container(value, resolve=True)
                value = {name: resolved[name] for name in per_job[key]}
            per_job[key] = value
    return per_job


def _without_foreign_keys(jobs: list[Job], optional: set[str], notes: list[str]) -> list[Job]:
    """Leave out the keys that only others of the sweep's methods, or data sets, have."""
    for group in GROUPS:
        accepted = [accepted_keys(group, getattr(job, group)) for job in jobs]
        known = set().union(*accepted)
        owners = dict.fromkeys(getattr(job, f"{group}_name") for job in jobs)
        left_out: dict[str, dict[str, None]] = {}
        for position, job in enumerate(jobs):
            config = getattr(job, group)
            foreign = config.keys() - accepted[position]
            for key in sorted(foreign):
                if key not in known and f"{group}.{key}" not in optional:
                    raise unknown_key(f"{group}.", key, known, f"{group}={','.join(owners)}")
                left_out.setdefault(key, {})[getattr(job, f"{group}_name")] = None
            if foreign:
                names = {f"{group}.{key}" for key in foreign}
                changes: dict[str, Any] = {
                    group: {key: value for key, value in config.items() if key not in foreign},
                    "swept": {
                        key: None if key in names else value for key, value in job.swept.items()
                    },
                }
                jobs[position] = replace(job, **changes)
        notes += [
            f"{group}.{key} does not apply to {', '.join(names)}, and is left out there."
            for key, names in left_out.items()
        ]
    return jobs


def _arguments_for(configs: Configs, job: Job) -> tuple[str, ...]:
    """Arguments that give this job without its sweep or experiment."""
    arguments = []
    flags: dict[str, None] = {}
    for group, option in job.options.items():
        in_file, needed = configs.group_file(group, option)
        if option is not None:
            arguments.append(f"{group}={option}")
            arguments += [f"~{group}.{key}" for key in in_file if key not in getattr(job, group)]
        arguments += [
            f"{group}.{key}={literal(value)}"
            for key, value in getattr(job, group).items()
            if key not in in_file or repr(in_file[key]) != repr(value)
        ]
        flags |= dict.fromkeys(needed)
    own = [key for key in job.swept if key.partition(".")[0] not in PER_JOB]
    device = [f"device={job.device}"] if "device" in job.swept else []
    # A cell that began with a flag's dash or a plus would be escaped for spreadsheets.
    seed = f"seed={literal(job.seed)}"
    added = [f"++{key}={literal(job.swept[key])}" for key in own]
    if not arguments:
        return (seed, *flags, *added, *device)
    return (*arguments, *flags, *added, seed, *device)


def _from_file(request: Request, arguments: Any) -> list[Override]:
    if not isinstance(arguments, list):
        raise ValueError(f"an arm must be a list of key=value overrides, got {arguments!r}")
    overrides = request.configs.parse([quote_names(str(each), True) for each in arguments])
    for each in overrides:
        top = each.key_or_group.partition(".")[0]
        is_known = top in request.config or each.is_add() or each.is_force_add()
        if not (is_known and request.is_sweepable(top)):
            raise unknown_key("", each.key_or_group, PER_JOB, "a sweep")
    return overrides


def _shapes_jobs(configs: Configs, override: Override) -> bool:
    # Hydra's own choices shape no job, but with them the request's composition can be reused.
    return not override.is_hydra_override() or configs.is_structural(override)
