"""A self-contained HTML page made of sections, and the style that all figures share."""

import base64
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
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
    file_stem: str = ""
    """What figures/ and tables/ call it if it has no name. By default that is its title."""

    @cached_property
    def png(self) -> bytes:
        """The figure as the page shows it. `savefig` would draw it twice."""
        picture = io.BytesIO()
        FigureCanvasAgg(self.figure).print_png(picture)
        return picture.getvalue()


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


def panel_grid(
    count: int, size: tuple[float, float], max_columns: int
) -> tuple[Figure, list[Axes]]:
    """`count` panels of the given size, in rows that are as even as they can be."""
    rows = math.ceil(count / max_columns)
    columns = math.ceil(count / rows)
    figure, axes = new_figure(rows, columns, (size[0] * columns, size[1] * rows + 0.3))
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def colour_of(position: int) -> str:
    """The colour of a cluster or a line. They come round again after the last."""
    return COLOURS[position % len(COLOURS)]


def is_drawable(text: str) -> bool:
    """Whether matplotlib's font has the letters. It stops after Cyrillic, unlike a browser's."""
    return all(letter < "\u0500" for letter in text)


def plain(text: object) -> str:
    """Keep matplotlib from reading a user's text as a formula."""
    return str(text).replace("$", r"\$")


def format_number(value: float) -> str:
    if np.isnan(value):
        return ""
    if abs(value) < 1e12 and value == round(value):
        return f"{value:.0f}"
    if 100 <= abs(value) < 1e9:
        return f"{value:.2f}"
    if 0.01 <= abs(value) < 100:
        return f"{value:.3f}"
    return f"{value:.4f}" if 0.001 <= abs(value) < 0.01 else f"{value:.3g}"


def table_text(table: pd.DataFrame) -> str:
    return cells_as_text(with_index_as_columns(table)).to_string(index=False)


def write_page(path: Path, title: str, sections: Iterable[Section], subtitle: str = "") -> None:
    """Write the page, and beside it the figures and tables of the sections that have a name."""
    sections = list(sections)
    for section in (each for each in sections if each.name):
        if section.figure is not None:
            write_atomically(path.parent / f"{section.name}.png", section.png)
        if section.table is not None:
            write_table(path.parent / f"{section.name}.csv", with_index_as_columns(section.table))
    write_atomically(path, page_text(title, sections, subtitle).encode())


def page_text(title: str, sections: Iterable[Section], subtitle: str = "") -> str:
    """The whole page, with its figures inside."""
    body = "\n".join(map(_render, sections))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f'<body><h1>{escape(title)}</h1><p class="subtitle">{escape(subtitle)}</p>\n'
        f"{body}\n</body></html>\n"
    )


def framed(page: str) -> str:
    """The page for a notebook, in a frame that keeps its style apart from the notebook's."""
    return f'<iframe srcdoc="{escape(page)}" style="width:100%;height:50rem;border:0"></iframe>'


def _render(section: Section) -> str:
    parts = [f"<h2>{escape(section.title)}</h2>"]
    parts += [f"<p>{escape(text)}</p>" for text in section.text.split("\n\n") if text]
    if section.figure is not None:
        encoded = base64.b64encode(section.png).decode()
        parts.append(f'<img alt="{escape(section.title)}" src="data:image/png;base64,{encoded}">')
    if section.table is not None:
        markup = cells_as_text(with_index_as_columns(section.table)).to_html(index=False, border=0)
        parts.append(f'<div class="scroll">{markup}</div>')
    return f"<section>{''.join(parts)}{section.html}</section>"


def with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as a column, unless that only counts the rows."""
    if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
        return table
    names = [name or "" for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def cells_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each cell formatted for reading, and gaps left empty."""

    def column_text(column: pd.Series) -> list[str]:
        is_fractional = column.dtype.kind == "f" and any(cell % 1 > 0 for cell in column.dropna())

        def text(cell: object) -> str:
            if not isinstance(cell, float):
                return "" if cell is None or cell is pd.NA else str(cell)
            # A perfect score lines up with the others in its column.
            return f"{cell:.3f}" if is_fractional and cell in (0, 1) else format_number(cell)

        return [text(cell) for cell in column.tolist()]

    rows = zip(*(column_text(column) for _, column in table.items()), strict=True)
    return pd.DataFrame(list(rows), columns=table.columns, dtype=object)
