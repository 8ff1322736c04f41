import csv

import pandas as pd

from gpuants.report.page import Section, new_figure, plain, write_page

MARKUP = "<b>bold</b>"


def test_users_text_stays_text_in_the_page_the_figure_and_the_csv(tmp_path):
    figure, axes = new_figure(size=(1, 1))
    axes[0, 0].set_title(plain(r"$\nonsense$"), size=2)
    table = pd.DataFrame({"=name": [MARKUP, "=1+1", "-2.5", "-A1"], "value": [-1.0, 2, None, 4]})
    write_page(
        tmp_path / "page.html", MARKUP, [Section(MARKUP, MARKUP, figure, table, "one")], MARKUP
    )

    page = (tmp_path / "page.html").read_text()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;bold") == 7
    assert 'src="data:image/png;base64,' in page
    assert (tmp_path / "one.png").read_bytes().startswith(b"\x89PNG")
    assert list(csv.reader((tmp_path / "one.csv").read_text().splitlines())) == [
        ["'=name", "value"],
        [MARKUP, "-1.0"],
        ["'=1+1", "2.0"],
        ["-2.5", ""],
        ["'-A1", "4.0"],
    ]
