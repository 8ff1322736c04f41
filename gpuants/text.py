"""Wording that the command line and the reports share."""


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """A number with its noun, as "1 run" or "1,000 runs"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
