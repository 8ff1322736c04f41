"""The host memory that this process may still take."""

import sys
from contextlib import suppress
from pathlib import Path

# For control groups of versions 2 and 1: the mount, the file with the limit, and the statistic
# that counts memory which the kernel cannot reclaim.
_CONTROL_GROUPS = {
    "": ("/sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def free_host_memory() -> int:
    """What the machine has free, or less under `ulimit -v`, a container or a Slurm job."""
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    import resource

    free = [_bytes_listed("/proc/meminfo", "MemAvailable")]
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY:
        free.append(limit - _bytes_listed("/proc/self/status", "VmSize"))
    with suppress(OSError):
        free += _free_in_control_groups()
    return max(0, min(free))


def _bytes_listed(file: str, name: str) -> int:
    """Read a line such as "MemAvailable: 123 kB"."""
    words = Path(file).read_bytes().split()
    return 1024 * int(words[words.index(f"{name}:".encode()) + 1])


def _free_in_control_groups() -> list[int]:
    free = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in _CONTROL_GROUPS:
            continue
        mount, limit_file, statistic = _CONTROL_GROUPS[controller]
        for level in (Path(group), *Path(group).parents):
            folder = Path(f"{mount}{level}")
            with suppress(OSError, ValueError):  # No such file, or the limit reads "max".
                limit = int((folder / limit_file).read_text())
                words = (folder / "memory.stat").read_text().split()
                free.append(limit - int(words[words.index(statistic) + 1]))
    return free
