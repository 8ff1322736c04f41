"""Where conf/ and kernels/ are: inside the package once installed, beside it in a checkout."""

from pathlib import Path


def resource_folder(name: str) -> Path:
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
