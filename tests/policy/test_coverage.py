import numpy as np
import polars as pl
import pytest

import aftercast as ac
from aftercast.policy.coverage import Coverage
from aftercast.training.units import measure


def patients(episodes, length, seed):
    rng, rows = np.random.default_rng(seed), episodes * length
    height = np.repeat(rng.normal(170, 10, episodes), length)
    return pl.DataFrame(
        {
            "episode": np.arange(rows) // length,
            "height": height,
            "weight": height - 100 + rng.normal(0, 2, rows),
            "celsius": rng.uniform(10, 35, rows).round(1),
            "income": rng.lognormal(10, 1, rows),
            "change": rng.standard_t(3, rows),
            "visits": rng.poisson(5, rows),
            "lab": np.where(rng.random(rows) < 0.5, np.nan, rng.normal(size=rows)),
            "constant": np.full(rows, 0.1),
            "site": rng.choice(["north", "south"], rows),
            "action": rng.choice(["a", "b"], rows),
        }
    )


def judge(frame):
    """A function from rows to the share that lie outside the frame's coverage."""
    logs = ac.read_logs(frame, observe=frame.columns[1:-1], ends="terminal")
    squash = measure(logs, 0.9).squash
    coverage = Coverage.of(logs, squash)

    def outside(rows):
        _, breaches = coverage.breaches(logs.schema.encode(rows), logs.schema.observation, squash)
        return breaches.any(1).mean()

    return outside


@pytest.mark.parametrize(("episodes", "length"), [(200, 1), (5000, 1), (50, 100), (20_000, 10)])
def test_fresh_rows_of_the_same_kind_are_covered(episodes, length):
    assert judge(patients(episodes, length, 0))(patients(20_000, 1, 1)) < 0.02


@pytest.mark.parametrize(
    ("change", "least"),
    [
        (pl.col("celsius") * 1.8 + 32, 1),
        (pl.col("height") / 100, 1),
        (pl.col("weight") * 2.2, 0.99),
        (pl.col("income") / 1000, 0.99),
        (pl.col("income") * 100, 0.7),
        (pl.col("change") * 1000, 0.9),
        (pl.col("change") / 10_000, 0.7),
        (pl.col("visits") / 60, 0.98),
        (pl.col("constant") * 2, 1),
        (pl.lit("west").alias("site"), 1),
    ],
    ids=str,
)
def test_changed_units_and_new_situations_are_not(change, least):
    changed = patients(2000, 1, 1).with_columns(
        change.alias((change.meta.root_names() or ["site"])[0])
    )
    assert judge(patients(5000, 1, 0))(changed) >= least


def test_ordinary_numbers_that_never_went_together_are_not():
    outside, tall_and_light = judge(patients(5000, 1, 0)), {"height": 185.0, "weight": 55.0}
    rows = patients(500, 1, 1)
    assert outside(rows.with_columns(**tall_and_light)) == 1
    for height in 155.0, 185.0:
        assert outside(rows.with_columns(height=height, weight=height - 100)) < 0.02


def test_a_darker_image_is_not(untrained, visits):
    policy = untrained(["scan"], "rate")
    images = visits["scan"].to_numpy()
    assert policy.supported(images).all()
    assert not policy.supported(images // 4).any()
