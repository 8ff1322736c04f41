"""Parse a workbook from standard input, in a process of its own and with bounded memory.

Calamine lays out every cell up to a sheet's last one, in gigabytes if one lies far out, and aborts
its process if it gets no memory. That must not happen to the user's notebook.

Arguments: the most bytes to take, and the most cells of a sheet. It writes pickles: the names of
the sheets, and then the rows of each sheet that it is asked for. A text in their place is an error.
"""

import io
import pickle
import sys

from python_calamine import CalamineWorkbook

_LETTERS = 26


def main(max_bytes: int, max_cells: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    book = CalamineWorkbook.from_filelike(io.BytesIO(pickle.load(sys.stdin.buffer)))
    _send(book.sheet_names)
    while True:
        sheet = book.get_sheet_by_name(pickle.load(sys.stdin.buffer), load_merged_cells=False)
        n_rows, n_columns = (last + 1 for last in sheet.end or (0, 0))
        if n_rows * n_columns > max_cells:
            raise ValueError(
                f"sheet {sheet.name!r} is nearly empty but reaches {_letters(n_columns)}{n_rows}; "
                "delete the cells that lie far from the table"
            )
        _send(sheet.to_python(skip_empty_area=False))


def _letters(column: int) -> str:
    before, last = divmod(column - 1, _LETTERS)
    return (_letters(before) if before else "") + chr(ord("A") + last)


def _send(answer: object) -> None:
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except MemoryError:
        sys.exit(1)
    except BaseException as error:  # A panic in Rust is no Exception.
        _send(str(error))
