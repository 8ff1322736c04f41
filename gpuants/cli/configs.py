"""The config loader that Hydra runs with.

Beyond Hydra's own, it knows each method's parameters, lets `data.path` select `data=file`, and
composes only once for each choice of config groups, since that takes 65 ms.
"""

import copy
import difflib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.errors import OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from gpuants.cli.hydra_compat import BaseLoader, create_parser
from gpuants.cli.overrides import find, first_value, spellings
from gpuants.resources import resource_folder

# The root config goes by its own name, so that a config.yaml in the user's folder cannot hide it.
ROOT = "gpuants"
GROUPS = ("data", "method")
_READ_WHILE_COMPOSING = ("hydra.searchpath", "hydra.job.env_copy")
_MIN_SIMILARITY_OF_A_TYPO = 0.75


class Configs(BaseLoader):
    def __init__(self, user_folders: Sequence[Path] = (), name: str = ROOT) -> None:
        """A file in `user_folders` is found before a shipped one of the same name."""
        self.user_folders = [folder.resolve() for folder in user_folders]
        self.name = name
        self.lists_parameters = True
        """Whether a loaded config shows the method's defaults, which takes a second of imports."""
        shipped = resource_folder("conf")
        super().__init__(shipped, self.user_folders)
        root = OmegaConf.load(shipped / "config.yaml")
        assert isinstance(root, DictConfig)
        ConfigStore.instance().store(ROOT, root, provider="gpuants")
        self.root = without_key(root, "defaults")
        self._default_options = {
            group: entry[group] for entry in root.defaults for group in GROUPS if group in entry
        }
        # A config may name the user's own functions. They come last, so they shadow nothing.
        folders = [os.getcwd(), *map(str, self.user_folders)]
        sys.path += [folder for folder in folders if folder not in sys.path]
        self._parser = create_parser(self)
        self.is_group = cache(self.repository.group_exists)
        self.group_file = cache(self._group_file)
        self._composed = cache(self._compose)
        self._parsed = cache(self._parse)

    def __reduce__(self) -> tuple[type, tuple[list[Path], str]]:
        """Launchers send the loader to their processes, and its caches cannot be pickled."""
        return Configs, (self.user_folders, self.name)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """The whole config, with each swept key at its first value."""
        parsed = self.parse(overrides)
        choices = [spellings(each)[:1] for each in parsed if self.is_structural(each)]
        has_path = find("data.path", parsed) is not None
        config = copy.deepcopy(self.compose([each for one in choices for each in one], has_path))
        for override in parsed:
            if not self.is_structural(override):
                self._set_value(config, override)
        self._check_keys(config, parsed)
        self.record_overrides(config, parsed)
        if run_mode == RunMode.MULTIRUN:
            config.hydra.mode = run_mode
        if self.lists_parameters:
            from gpuants.study.job import with_defaults

            settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(config, list(GROUPS)))
            config.method = with_defaults(settings["method"], settings["data"])
        return config

    def parse(self, arguments: Sequence[str]) -> list[Override]:
        return [self._parsed(argument) for argument in arguments]

    def is_structural(self, override: Override) -> bool:
        """Whether only Hydra's composition can apply it."""
        key = override.key_or_group
        return self.is_group(key) or override.is_delete() or key in _READ_WHILE_COMPOSING

    def compose(self, arguments: Sequence[str], has_path: bool = False) -> DictConfig:
        """The config for these structural overrides. It is shared, so it must not be changed.

        A `data.path`, typed or in an experiment, selects data=file by itself.
        """
        if any(each.startswith("data=") for each in arguments) or self._is_written_out("data"):
            return self._composed(tuple(arguments))
        if not has_path:
            config = self._composed(tuple(arguments))
            in_file, _ = self.group_file("data", config.hydra.runtime.choices.data)
            if "path" in in_file or "path" not in config.data:
                return config
        return self._composed((*arguments, "data=file"))

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group, ObjectType.CONFIG)

    def summary(self, group: str, option: str) -> str:
        """The first comment in an option's file."""
        for folder in (*self.user_folders, resource_folder("conf")):
            if (path := folder / group / f"{option}.yaml").exists():
                lines = path.read_text(encoding="utf-8").splitlines()
                comments = (
                    line for line in lines if line.startswith("#") and "@package" not in line
                )
                return next(comments, "").lstrip("# ")
        return ""

    def _group_file(self, group: str, option: str | None) -> tuple[dict[Any, Any], list[str]]:
        """What an option's own file sets, and the flags by which a command finds that file.

        With no option, the group is written out in the primary config, as in a saved run's.
        """
        found = self.repository.load_config(self.name if option is None else f"{group}/{option}")
        assert found is not None
        settings: Any = OmegaConf.to_container(found.config)
        flags = [f"--config-dir={found.path.removeprefix('file://')}"]
        if option is None:
            return settings.get(group, {}), [*flags, f"--config-name={self.name}"]
        return settings, flags if found.provider == "user" else []

    def _parse(self, argument: str) -> Override:
        try:
            return self._parser.parse_overrides([argument])[0]
        except OverrideParseException as error:
            hint = "write key=value" if "=" not in argument else "quote a value with odd characters"
            cause = str(error).splitlines()[0]
            raise ValueError(f"cannot read the argument {argument!r} ({cause}): {hint}") from error

    def _compose(self, arguments: tuple[str, ...]) -> DictConfig:
        for override in self.parse(arguments):
            self._check_choice(override)
        arguments = tuple(each for each in arguments if not self._deletes_default(each, arguments))
        if self.name == ROOT:
            return self.compose_files(ROOT, arguments)
        # The user's own primary config gets whatever it lacks from ours.
        listed = list(arguments)
        for group, option in self._default_options.items():
            if not self._chooses(group) and not self._is_written_out(group):
                typed = [each for each in listed if each.startswith(f"{group}=")]
                listed = [each for each in listed if each not in typed]
                listed.append(f"+{typed[-1]}" if typed else f"+{group}={option}")
        config = OmegaConf.merge(self.root, self.compose_files(self.name, listed))
        assert isinstance(config, DictConfig)
        OmegaConf.set_struct(config, True)
        return config

    def _deletes_default(self, argument: str, arguments: tuple[str, ...]) -> bool:
        """Whether it is `~method.KEY` for a parameter that no file sets, and so changes nothing."""
        if not argument.startswith("~method."):
            return False
        from gpuants.study.job import accepted_keys

        config = self._composed(
            tuple(each for each in arguments if not each.startswith("~method."))
        )
        method: Any = OmegaConf.to_container(config.method)
        key = self._parsed(argument).key_or_group.removeprefix("method.")
        return key not in method and key in accepted_keys("method", method)

    def _chooses(self, group: str) -> bool:
        """Whether the primary config takes this group from a file."""
        if self.name == ROOT:
            return True
        defaults = self.compute_defaults_list(self.name, [], RunMode.MULTIRUN)
        return group in defaults.overrides.known_choices

    def _is_written_out(self, group: str) -> bool:
        if self._chooses(group):
            return False
        return not {"loader", "estimator"}.isdisjoint(self.group_file(group, None)[0])

    def _check_choice(self, override: Override) -> None:
        group, option = override.key_or_group, override.value()
        needs_submitit = group == "hydra/launcher" and str(option).startswith(("slurm", "submitit"))
        if needs_submitit and "submitit_slurm" not in self.options(group):
            raise ValueError(f"{group}={option} needs the slurm extra: install gpuants[slurm]")
        if (group, option) == ("hydra/sweeper", "optuna") and find_spec("optuna") is None:
            raise ValueError(f"{group}={option} needs the optuna extra: install gpuants[optuna]")
        is_one = not (override.is_delete() or isinstance(option, list))
        if group in GROUPS and not is_one:
            raise ValueError(f"a run needs one {group}; to try several, write -m {group}=a,b")
        is_choice = self.is_group(group) and is_one
        if is_choice and str(option).removesuffix(".yaml") not in self.options(group):
            options = ", ".join(self.options(group))
            raise ValueError(f"there is no {group} {option!r}: choose from {options}")

    def _set_value(self, config: DictConfig, override: Override) -> None:
        """A key of the data or the method needs no +. It is checked later, with better hints."""
        key = override.key_or_group
        if override.is_hydra_override():
            if override.is_sweep_override():
                raise ValueError(f"{override.input_line}: Hydra's own settings cannot be swept")
            self.set_values(config, [override])
            return
        top = key.partition(".")[0]
        if top not in config.keys() and not (override.is_add() or override.is_force_add()):  # noqa: SIM118
            raise _unknown_key("", top, {*map(str, config)} - {"hydra"})
        with open_dict(config):
            OmegaConf.update(config, key, first_value(override), force_add=True)

    def _check_keys(self, config: DictConfig, typed: Sequence[Override]) -> None:
        if "experiment" in config:
            raise ValueError("an experiment file must begin with the line '# @package _global_'")
        for key in (*GROUPS, "report", "study", "study.arms", "dask"):
            if not OmegaConf.is_dict(found := OmegaConf.select(config, key)):
                raise ValueError(f"{key} must be a set of keys and values, got {found!r}")
        for part in ("study", "report", "dask"):
            for key in set(config[part]) - set(self.root[part]):
                raise _unknown_key(f"{part}.", key, set(self.root[part]))
        # A file may have keys of its own, unless they look like ours misspelt.
        known = {*map(str, self.root), *GROUPS}
        added = {each.key_or_group.partition(".")[0] for each in typed}
        for key in {*map(str, config)} - known - added:
            if difflib.get_close_matches(key, known, cutoff=_MIN_SIMILARITY_OF_A_TYPO):
                raise _unknown_key("", key, known)


def _unknown_key(prefix: str, key: str, known: set[str]) -> ValueError:
    from gpuants.study.job import unknown_key

    return unknown_key(prefix, key, known, "gpuants")


def without_key(config: DictConfig, key: str) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(each) for each in config if each != key])


@contextmanager
def resolving_hydra(config: DictConfig) -> Iterator[None]:
    """Let ${hydra:...} refer to this config, as it does inside a job."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, config  # Its set_config would copy the config, slowly.
    try:
        yield
    finally:
        holder.cfg = before


def find_configs(
    config_path: str | None, config_dir: str | None, name: str | None, arguments: Sequence[str]
) -> Configs:
    """Look in the folders that the flags give, or else in . or ./conf for a named file."""
    given = {"--config-path": config_path, "--config-dir": config_dir}
    for flag, folder in given.items():
        if folder is not None and not os.path.isdir(folder):
            raise ValueError(f"{flag} {folder} is not a folder")
    if name is None and config_path is not None and Path(config_path, "config.yaml").exists():
        name = "config"
    name = name and name.removesuffix(".yaml")
    files = [name] if name else []
    for key, _, option in (each.partition("=") for each in arguments):
        if key.lstrip("+") == "experiment":
            files.append(f"experiment/{option}")
    folders = [Path(folder) for folder in given.values() if folder is not None] or [
        folder
        for folder in (Path(), Path("conf"))
        if folder.resolve() != resource_folder("conf")
        and any(os.path.exists(folder / f"{file}.yaml") for file in files)
    ]
    return Configs(folders, name or ROOT)
