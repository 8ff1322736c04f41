"""Identifiers and day counts are left out under any name, and amounts stay under any name."""

import numpy as np
import pandas as pd
import pytest

N = 300
UNKNOWN = "tunniste"
NAMED_IDS = "Kundennummer|CUSTNO|N° facture|Número de cliente|Номер счёта|客户号|顧客番号|acct_num"


def distinct(rng, low, high):
    return low + rng.choice(high - low, N, replace=False)


IDENTIFIERS = [
    (UNKNOWN, lambda rng: distinct(rng, 700_000_000, 800_000_000)),
    (UNKNOWN, lambda rng: distinct(rng, 10**9, 10**10)),
    (UNKNOWN, lambda rng: distinct(rng, 0, 1000)),
    *[(UNKNOWN, lambda rng, n=n: distinct(rng, 10 ** (n - 1), 10**n)) for n in range(5, 9)],
    (UNKNOWN, lambda rng: distinct(rng, 1, 999_999)),
    (UNKNOWN, lambda rng: distinct(rng, 20_240_000, 20_300_000)),
    (UNKNOWN, lambda rng: rng.choice(distinct(rng, 4_100_000, 4_200_000), N)),
    (UNKNOWN, lambda rng: 536_365 + rng.geometric(0.7, N).cumsum() - np.arange(N)),
    (UNKNOWN, lambda rng: rng.integers(41_100, 41_800, N)),
    (UNKNOWN, lambda rng: distinct(rng, 700_000_000, 800_000_000).astype(float)),
    *[(name, lambda rng: distinct(rng, 100_000, 999_999)) for name in NAMED_IDS.split("|")],
    ("SalesOrderNumber", lambda rng: distinct(rng, 1000, 9999) * 10),
    ("num_client", lambda rng: distinct(rng, 10**8, 10**9)),
    ("CustNum", lambda rng: distinct(rng, 1, 99_999)),
    *[(name, lambda rng: rng.integers(30_000, 46_000, N)) for name in ("Dt_Joined", "Kaufdatum")],
]
AMOUNTS = [
    (UNKNOWN, lambda rng: rng.integers(50_000, 55_000, N)),
    (UNKNOWN, lambda rng: rng.integers(100_000, 104_000, N)),
    (UNKNOWN, lambda rng: rng.normal(52_000, 9000, N).round()),
    (UNKNOWN, lambda rng: np.sort(rng.normal(52_000, 9000, N).round())),
    (UNKNOWN, lambda rng: rng.normal(5e7, 8e6, N).round()),
    (UNKNOWN, lambda rng: rng.integers(200, 900, N) * 10**6),
    (UNKNOWN, lambda rng: rng.lognormal(15, 2, N).round()),
    (UNKNOWN, lambda rng: rng.normal(101_325, 600, N).round()),
    (UNKNOWN, lambda rng: (2e8 * 1.001 ** np.arange(N)).round()),
    (UNKNOWN, lambda rng: np.sort(rng.integers(18, 80, N))),
    (UNKNOWN, lambda rng: rng.integers(0, 3000, N)),
    (UNKNOWN, lambda rng: [f"${value}" for value in distinct(rng, 700_000_000, 800_000_000)]),
    *[(name, lambda rng: rng.integers(41_100, 44_800, N)) for name in ("Salary", "Gehalt")],
    ("Population", lambda rng: distinct(rng, 700_000, 790_000)),
    ("northing", lambda rng: distinct(rng, 5_400_000, 5_500_000)),
    *[
        (name, lambda rng: distinct(rng, 10_000, 99_999))
        for name in ("Number of visits", "num_followers", "Número de habitantes", "prepaid")
    ],
    (UNKNOWN, lambda rng: np.arange(N) % 24),
    ("market_cap", lambda rng: distinct(rng, 10**9, 10**10)),
    ("mileage", lambda rng: rng.integers(43_000, 47_000, N)),
    ("NumWebPurchases", lambda rng: rng.poisson(4, N)),
    *[(name, lambda rng: rng.integers(0, 200, N)) for name in ("phone", "NO", "COD", "Index")],
    (UNKNOWN, lambda rng: np.sort(rng.exponential(400, N).round())[::-1] + 26_000),
]


@pytest.mark.parametrize(("name", "draw"), IDENTIFIERS + AMOUNTS)
def test_a_column_is_a_feature_only_if_it_is_an_amount(read, name, draw):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        features = read(pd.DataFrame({name: draw(rng), "size": rng.random(N)})).features
        assert (name in features) == ((name, draw) in AMOUNTS), seed


@pytest.mark.parametrize("limits", [(30_000, 90_000), (100_000, 999_999), (4_100_000, 4_200_000)])
def test_an_even_spread_is_an_amount_if_it_goes_with_another_column(read, limits):
    rng = np.random.default_rng(0)
    amounts = distinct(rng, *limits)
    table = pd.DataFrame({UNKNOWN: amounts, "size": amounts + rng.normal(0, amounts.std(), N)})
    assert read(table).features == [UNKNOWN, "size"]
    alone = read(table.assign(size=rng.random(N)))
    assert alone.features == ["size"]
    assert f"linked to no other column): {UNKNOWN}." in alone.notes[1]


def test_numbers_that_avoid_ties_are_ids_though_they_go_with_another_column(read):
    rng = np.random.default_rng(0)
    numbers = 100_000 + rng.choice(800_000, 5000, replace=False)
    table = pd.DataFrame({UNKNOWN: numbers, "tenure": rng.normal(numbers / 1e5, 1)})
    assert read(table).features == ["tenure"]


def test_evenly_spread_coordinates_stay(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: distinct(rng, 100_000, 999_999) for name in ("itä", "pohjoinen")})
    assert read(table).features == list(table)
    assert len(read(table.assign(load=rng.random(N)), categories=False).features) == 3


@pytest.mark.parametrize("count", [25, 60, 120])
def test_a_short_column_of_narrow_measurements_stays(read, count):
    pressures = np.random.default_rng(0).normal(101_325, 600, (count, 8)).round()
    assert len(read(pd.DataFrame(pressures).add_prefix("p")).features) == 8


@pytest.mark.parametrize(
    "index", [[7, 900, 31, 5000, 64], [0, 4, 9, 0, 4], [[1, 1, 2, 2, 2], [3, 8, 3, 5, 8]]]
)
def test_a_saved_index_is_no_feature(read, index):
    table = pd.DataFrame({"a": [1.5, 2, 3, 1, 7], "b": [5, 1, 4, 4, 2]}, index)
    assert read(table.to_csv()).features == ["a", "b"]
    assert read(table.to_parquet(), "a.parquet").features == ["a", "b"]
    assert read(pd.read_csv(read(table.to_csv()).path).to_csv()).features == ["a", "b"]
