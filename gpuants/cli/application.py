"""Handing a request to Hydra, with its output folder locked and its task function ready."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gpuants.cli.configs import Configs
from gpuants.cli.hydra_compat import Hydra, quiet_failures
from gpuants.cli.overrides import find
from gpuants.cli.quoting import literal
from gpuants.cli.request import Request
from gpuants.cli.single import run_single
from gpuants.study.folder import Kind, OutputFolder, open_folder


@dataclass
class Task:
    """Hydra's task function for one run. Our sweepers take the request and the folder from it."""

    request: Request
    command: str
    folder: OutputFolder

    def __call__(self, config: DictConfig) -> float | None:
        try:
            score = run_single(
                self.request,
                self.command,
                self.folder.staging,
                self.folder.inputs,
                self.folder.reword,
            )
        except Exception:
            # Part of a long fit's files is better than none.
            if (self.folder.staging / "metrics.json").exists() and not self.folder.has_results:
                self.folder.publish()
            raise
        self.folder.publish()
        return score


@dataclass
class _SeparateJob:
    """The task function for other sweepers, such as Hydra's basic one: a run in its own folder."""

    configs: Configs
    command: str

    def __call__(self, config: DictConfig) -> float | None:
        hydra = HydraConfig.get()
        arguments = list(hydra.overrides.task)
        whole = self.configs.load_configuration(self.configs.name, arguments, RunMode.RUN)
        whole.hydra.runtime.cwd = hydra.runtime.cwd
        request = Request(self.configs, arguments, whole, is_sweep=False)
        return run_single(request, self.command, Path(hydra.runtime.output_dir), [])


def run(hydra: Hydra, request: Request, command: str) -> int:
    """Run the request, and return the exit status."""
    name, n_failed = request.configs.name, 0
    with _output_folder(request) as folder:
        task = Task(request, command, folder)
        key = "hydra.sweep.dir" if request.is_sweep else "hydra.run.dir"
        arguments = [*request.arguments, f"{key}={literal(folder.path)}"]
        if request.is_fused:
            n_failed = hydra.multirun(name, task, arguments)
        elif request.is_sweep:
            _check_separate_jobs(request, folder)
            hydra.multirun(name, _SeparateJob(request.configs, command), arguments)
        else:
            if saved := request.config.hydra.output_subdir:  # Hydra's files join the run's own.
                staged = (folder.staging / saved).relative_to(folder.path)
                arguments.append(f"hydra.output_subdir={literal(staged)}")
            with quiet_failures():
                hydra.run(name, task, arguments)
            folder.publish(keep_earlier=True)  # Whatever a callback has put beside them.
    print(*folder.notes, f"\nResults: {folder.path}", sep="\n")
    return int(n_failed > 0)


@contextmanager
def _output_folder(request: Request) -> Iterator[OutputFolder]:
    own, other = ("sweep", "run") if request.is_sweep else ("run", "sweep")
    # Nothing in `+experiment=moons` shows that it is a sweep, so either key is honoured.
    typed = [mode for mode in (own, other) if find(f"hydra.{mode}.dir", request.overrides)]
    mode = typed[0] if typed else own
    path = request.absolute(request.settings(f"hydra.{mode}.dir"))
    # Another command may have started in the same second.
    is_timestamped = "${now:" in str(OmegaConf.to_container(request.config.hydra[mode]))
    kind: Kind = "run" if request.settings("model") is None else "assignment"
    with open_folder(path, "sweep" if request.is_sweep else kind, is_timestamped) as folder:
        yield folder


def _check_separate_jobs(request: Request, folder: OutputFolder) -> None:
    sweeper = f"hydra/sweeper={request.config.hydra.runtime.choices['hydra/sweeper']}"
    if request.config.study.arms:
        raise ValueError(f"{sweeper} cannot run an experiment's arms: leave it out")
    if not folder.is_empty:
        raise ValueError(f"{sweeper} would overwrite files, so it needs an empty hydra.sweep.dir")
