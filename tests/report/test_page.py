import re

import numpy as np
import pytest
from report.examples import crowded_page, logs_of, page, text

from aftercast import fit
from aftercast.evaluation.result import Constant, HiddenCause, Interval, Period
from aftercast.report.wording import estimate, number, percent

RNG = np.random.default_rng(0)
X, CHOICE = RNG.normal(size=400), RNG.choice(["a", "b"], 400)
LOGS = logs_of({"x": X}, CHOICE)


def test_sections_come_in_the_order_of_a_decision():
    sections = " ".join(re.findall(r'<section id="(\w+)"', crowded_page()))
    assert sections == (
        "verdict gain periods objective differences support hidden logs training estimators"
    )


@pytest.mark.parametrize(
    ("verdict", "advice"),
    [("better", "Try the policy"), ("worse", "Keep deciding"), ("cannot tell", "Do not switch")],
)
def test_the_verdict_has_its_reasons_and_a_next_step(verdict, advice):
    shown = text(page(LOGS, verdict=verdict, sentence="So.", reasons=["Because."]), "verdict")
    assert shown.startswith(f"{verdict.capitalize()} So. Because. What to do next. {advice}")


@pytest.mark.parametrize(("gain", "recommended"), [(25, True), (5, False)])
def test_the_best_constant_stands_beside_the_gain(gain, recommended):
    document = page(LOGS, best_constant=Constant("b", Interval(gain, 1, 30)))
    assert "The new policy +20 +11 to +29 Always choose b" in text(document, "gain")
    assert ("simpler rule “Always choose b”" in text(document, "verdict")) == recommended


def test_periods_are_listed():
    periods = [Period("2026-01-01", "2026-01-31", 1200, Interval(-2, None, 3))]
    shown = text(page(LOGS, periods=periods), "periods")
    assert "2026-01-01 to 2026-01-31 episodes: 1,200 −2.00 +3.00 or less" in shown


def test_a_cost_is_minimised_and_its_gain_is_a_saving():
    document = page(logs_of({"x": X}, CHOICE, cost="result", reward=None))
    assert text(document, "gain").startswith("The saving in result per decision")
    assert "minimised" in text(document, "objective")
    assert "result as low as it can" in text(document, "objective")


@pytest.mark.parametrize(
    ("discount", "words"),
    [(1.0, "counts in full"), (0.99, "halves about every 69 steps"), (0.0, "only the step")],
)
def test_the_horizon(discount, words):
    table = {"x": X, "week": np.arange(400) // 8}
    logs = logs_of(table, CHOICE, observe="x", one_step=False, episode="week", ends="terminal")
    assert words in text(page(logs, discount=discount), "objective")


def test_estimated_propensities_are_labelled_wherever_they_matter():
    cause = HiddenCause(2.5, 1.25, ["mood"])
    estimated = page(LOGS, basis="assumes no hidden causes", hidden_cause=cause)
    for section in "hidden", "logs", "estimators":
        assert "estimated" in text(estimated, section)
        assert "estimated" not in text(page(LOGS), section)
    assert re.search(r"erase.* 2\.50.*doubt.* 1\.25.*mood", text(estimated, "hidden"))


def test_a_leak_is_named_and_the_verdict_points_to_it():
    document = page(logs_of({"x": X, "till": X**3}, CHOICE, X**3))
    assert "'till' all but determines" in text(document, "logs")
    assert "First check" in text(document, "verdict")


def test_nothing_held_out_and_nothing_known():
    nothing = dict.fromkeys(["policy", "logged", "gain"], Interval())
    document = page(LOGS, decisions=None, estimators={}, curves={}, **nothing)
    assert "Gain unknown no bounds" in text(document, "gain")
    assert "No decisions could be held out" in text(document, "differences")
    assert 'class="dot"' not in document


def test_an_estimate_without_bounds_carries_a_warning():
    assert "do not rely" in text(page(LOGS, gain=Interval(20)), "gain")
    assert "do not rely" not in text(page(LOGS), "gain")


def test_a_fit_writes_its_own_findings(tmp_path):
    logs = logs_of({"x": X > 0}, CHOICE, np.where(CHOICE == "a", X, -X), propensity=0.5)
    run = fit(logs, steps=100, out=tmp_path / "run")
    document = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert run.evaluation.sentence in text(document, "verdict")
    assert "When x is 1" in text(document, "differences")
    assert "Actor loss from" in text(document, "training")


def test_curves_survive_divergence():
    curves = {"step": [1, 2, 3], "value": [2.0, np.inf, np.nan], "critic loss": [np.nan] * 3}
    document = page(LOGS, curves=curves)
    assert text(document, "training").count("not finite") == 2
    assert not re.search(r"\b(nan|inf|None)\b", document)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 700])
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e14])
@pytest.mark.parametrize("kind", ["discrete", "continuous"])
def test_awkward_logs_give_a_whole_page(rows, unit, kind):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=rows)
    observed = {
        "constant": np.ones(rows),
        "x": x * unit,
        "gappy": np.where(np.arange(rows) > 0, np.nan, 1.0),
        "id": [f"case {i}" for i in range(rows)],
        "vector": rng.normal(size=(rows, 80)),
    }
    first = x * unit if kind == "continuous" else rng.integers(300, size=rows)
    logs = logs_of(observed, {"p": first, "q": np.ones(rows)}, x * unit, action_kind=kind)
    constant = Constant([first[0].item(), 1], Interval(unit, unit, unit))
    document = page(logs, unsupported=x > 1, gain=Interval(unit), best_constant=constant)
    assert document.endswith("</html>")
    assert not re.search(r"\b(nan|inf|None)\b", document)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.0, "0"),
        (-1234.5678, "−1,235"),
        (0.012345, "0.0123"),
        (3e-9, "3.00e−09"),
        (np.nan, "unknown"),
    ],
)
def test_numbers(value, shown):
    assert number(value) == shown


def test_rounding_hides_no_difference():
    assert estimate(Interval(0.4, -20, 21)) == ("0.40", "−20.00 to 21.00")
    assert estimate(Interval(100.02, 100.01, 100.03)) == ("100.020", "100.010 to 100.030")
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
