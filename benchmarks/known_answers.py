"""Real logs whose answers are known from plain arithmetic or from an exact model.

    AFTERCAST_DATA=FOLDER python benchmarks/known_answers.py [hillstrom open-bandit sepsis]

The folder holds hillstrom/hillstrom.csv, open_bandit/bts_men.csv and icu_sepsis/dynamics.npz.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from calibration import interval_text
from results import Record, print_table
from scipy.stats import norm
from worlds import DATA, Array, sepsis_chain

import aftercast as ac


def constant(chances: dict[Any, float]) -> Callable[[pl.DataFrame], dict[Any, Array]]:
    return lambda rows: {action: np.full(len(rows), p) for action, p in chances.items()}


def hillstrom() -> list[list[Record]]:
    """A randomised e-mail trial, so each arm's mean is that arm's value."""
    frame = pl.read_csv(DATA / "hillstrom" / "hillstrom.csv", infer_schema_length=None)
    observe = frame.drop("segment", "visit", "conversion", "spend").columns
    roles = {"observe": observe, "action": "segment", "propensity": 1 / 3, "one_step": True}
    logs = {name: ac.read_logs(frame, reward=name, **roles) for name in ("visit", "spend")}
    fits, arms = [], []
    for outcome, log in logs.items():
        run = ac.fit(log, ac.CRR())
        fits.append(
            {
                "Reward": outcome,
                "Sent the men's e-mail": f"{np.mean(run.policy.act(frame) == 'Mens E-Mail'):.0%}",
                "Verdict": run.evaluation.verdict,
                "Gain": interval_text(run.evaluation.to_dict()["gain"], 4),
            }
        )
    for arm, rate in frame.group_by("segment").agg(pl.mean("visit")).sort("visit").rows():
        estimate = ac.evaluate(constant({arm: 1.0}), logs["visit"]).to_dict()["policy"]
        arms.append({"Always": arm, "Visit rate": rate, "Estimate": interval_text(estimate, 4)})
    return [fits, arms]


def open_bandit() -> list[list[Record]]:
    """The uniform policy, judged from a log of Thompson sampling."""
    frame = pl.read_csv(DATA / "open_bandit" / "bts_men.csv")
    logs = ac.read_logs(
        frame,
        observe=["user_feature_*", "position"],
        action="item_id",
        action_kind="discrete",
        reward="click",
        propensity="propensity_score",
        one_step=True,
    )
    items = frame["item_id"].unique().to_list()
    evaluation = ac.evaluate(constant(dict.fromkeys(items, 1 / len(items))), logs)
    weighted = (frame["click"] / frame["propensity_score"] / len(items)).to_numpy()
    rows = [("By hand", weighted.mean(), weighted.std(ddof=1) / np.sqrt(len(weighted)))]
    errors_wide = 2 * norm.ppf((1 + evaluation.confidence) / 2)
    for name, found in evaluation.estimators.items():
        error = None if None in (found.low, found.high) else (found.high - found.low) / errors_wide
        rows.append((name, found.value, error))
    names = ("Estimator", "Click rate", "Standard error, or that implied by the interval")
    return [[dict(zip(names, row, strict=True)) for row in rows]]


def sepsis() -> list[list[Record]]:
    """CRR on 20,000 episodes, valued exactly in the model that they were drawn from."""
    rows = []
    for seen, chain in {"Measurements": sepsis_chain(), "State": sepsis_chain(True, False)}.items():
        world = chain.world(np.random.default_rng(0), 20_000)
        logs = ac.read_logs(world.frame, **world.roles)
        truth = world.truth(ac.fit(logs, ac.CRR(), discount=1.0, evaluate=False).policy.act)
        rows.append({"Observed": seen, "Clinicians' survival": truth.logged, "CRR": truth.policy})
    return [rows]


def main() -> None:
    studies = {"hillstrom": hillstrom, "open-bandit": open_bandit, "sepsis": sepsis}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(studies)}; all by default")
    names = parser.parse_args().names or list(studies)
    if DATA is None or not set(names) <= studies.keys():
        parser.error(f"Set AFTERCAST_DATA, and choose from {', '.join(studies)}.")
    for name in names:
        print(f"### {name}\n\n{studies[name].__doc__}\n")
        for table in studies[name]():
            print_table(table)


if __name__ == "__main__":
    main()
