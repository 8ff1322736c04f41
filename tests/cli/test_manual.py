"""The README's and the manual's examples run, with fewer seeds and iterations, and less time."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
POINTS = make_blobs(200, centers=4, random_state=1)[0]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    text = "\n".join(code for kind, code in found if kind == language).replace("\\\n", "")
    text = re.sub(r"range\(\d\d+\)", "range(2)", text)
    text = re.sub(r" method=(tsp|atta|heap)\b", r"\g<0> method.max_iter=20", text)
    return re.sub(r"time_limit=\d+\b(?!\.)", "time_limit=0.05", text)


@pytest.fixture
def _users_files(command):
    """The files that the examples take for granted, in the folder where they run."""
    table = pd.DataFrame(np.c_[POINTS, POINTS], columns=["x", "y", "passengers", "distance"])
    table.to_csv("routes.csv", index=False)
    shutil.copy("routes.csv", "february.csv")
    shutil.copy("routes.csv", "your_table.csv")
    shutil.copy("routes.csv", "towns.csv")
    pd.DataFrame({"lat": POINTS[:40, 0], "lon": POINTS[:40, 1], "sales": 5}).to_csv("shops.csv")
    cities = [f"{number} {x} {y}" for number, (x, y) in enumerate(100 * POINTS[:52], 1)]
    header = ["TYPE: TSP", "DIMENSION: 52", "EDGE_WEIGHT_TYPE: EUC_2D", "NODE_COORD_SECTION"]
    Path("berlin52.tsp").write_text("\n".join(header + cities))


@every_page
@pytest.mark.usefixtures("_users_files")
def test_python_examples_run(page):
    names = dict.fromkeys(["X", "new", "new_points", "moons", "coordinates"], POINTS)
    names |= dict.fromkeys(["weights", "demand"], np.ones(len(POINTS)))
    exec(blocks(page, "python"), names | {"distances": cdist(POINTS, POINTS)})


@every_page
@pytest.mark.usefixtures("_users_files")
def test_commands_run(page, command, request):
    lines = re.findall(r"^python -m gpuants (.*?)(?: +#.*)?$", blocks(page, ""), re.M)
    if not any("model=" in line for line in lines):
        request.getfixturevalue("no_figures")
    folder = None
    for line in lines:
        if "..." not in line and "+experiment" not in line:  # Experiments have their own test.
            outcome = command(line.replace("RUN_FOLDER", str(folder)))
            if "--help" not in line:
                folder = outcome.folder
                assert folder.is_dir()


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
