"""A self-contained HTML page made of sections, and the look that all figures share."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpuants.study.files import write_atomically, write_table

# Okabe and Ito's colour-blind-safe palette, then three more.
COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"),
    *("#882255", "#999933", "#332288"),
)
_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:68rem;
margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}
h1{font-size:1.7rem;margin-bottom:.2rem}h2{font-size:1.2rem;margin:2.2rem 0 .4rem}
.subtitle{color:#596273;margin-top:0;white-space:pre-line}img,svg{max-width:100%;height:auto}
.scroll{overflow-x:auto}table{border-collapse:collapse;font-size:.88rem;white-space:nowrap;
font-variant-numeric:tabular-nums}th,td{padding:.25rem .55rem;text-align:right}
th:first-child,td:first-child{text-align:left}thead th{border-bottom:2px solid #1c2430}
tbody tr:nth-child(even){background:#f3f5f8}
"""


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    name: str = ""
    """If given, the figure is also saved as NAME.png, and the table as NAME.csv."""
    html: str = ""
    """Trusted markup. Everything else is escaped."""
    terminal: bool = False
    """Print the table too."""


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) array of axes; `size` is in inches."""
    figure = Figure(figsize=size or (4.6 * columns, 3.2 * rows), dpi=100, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return figure, axes


def plain(text: object) -> str:
    """Keep matplotlib from reading a user's text as a formula."""
    return str(text).replace("$", r"\$")


def format_number(value: float) -> str:
    if np.isnan(value):
        return ""
    if value == round(value) and abs(value) < 1e12:
        return f"{value:.0f}"
    if 100 <= abs(value) < 1e9:
        return f"{value:.2f}"
    if 0.01 <= abs(value) < 100:
        return f"{value:.3f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 0.01 else f"{value:.3g}"


def table_text(table: pd.DataFrame) -> str:
    return _as_text(_flat(table)).to_string(index=False)


def write_page(path: Path, title: str, sections: Iterable[Section], subtitle: str = "") -> None:
    """Write the page, and beside it the figures and tables of the sections that have a name."""
    body = "\n".join(_render(section, path.parent) for section in sections)
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f'<body><h1>{escape(title)}</h1><p class="subtitle">{escape(subtitle)}</p>\n'
        f"{body}\n</body></html>\n"
    )
    write_atomically(path, page.encode())


def _render(section: Section, folder: Path) -> str:
    parts = [f"<h2>{escape(section.title)}</h2>"]
    parts += [f"<p>{escape(text)}</p>" for text in section.text.split("\n\n") if text]
    if section.figure is not None:
        picture = io.BytesIO()
        section.figure.savefig(picture, format="png")
        if section.name:
            write_atomically(folder / f"{section.name}.png", picture.getvalue())
        encoded = base64.b64encode(picture.getvalue()).decode()
        parts.append(f'<img alt="{escape(section.title)}" src="data:image/png;base64,{encoded}">')
    if section.table is not None:
        if section.name:
            write_table(folder / f"{section.name}.csv", _flat(section.table))
        markup = _as_text(_flat(section.table)).to_html(index=False, border=0)
        parts.append(f'<div class="scroll">{markup}</div>')
    return f"<section>{''.join(parts)}{section.html}</section>"


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as a column, unless that only counts the rows."""
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        return table
    names = [name or "" for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    def column_text(column: pd.Series) -> pd.Series:
        is_fractional = column.dtype.kind == "f" and (column.dropna() % 1).any()

        def text(cell: object) -> str:
            if not isinstance(cell, float):
                return "" if cell is None or cell is pd.NA else str(cell)
            # A perfect score lines up with the others in its column.
            return f"{cell:.3f}" if is_fractional and cell in (0, 1) else format_number(cell)

        return column.astype(object).map(text)

    return table.apply(column_text)
