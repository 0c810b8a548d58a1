"""`aftercast demo`."""

import json
import shlex
from pathlib import Path

import aftercast
from aftercast.cli import app
from aftercast.errors import InputError
from aftercast.logs import printable, write_table
from aftercast.simulators import shop

WEEKS = 2000
_OPTIONS = (
    "--episode week --ends terminal --observe day forecast stock --action order --reward profit "
    "--propensity chance --discount 1"
)


def demo(*, out: Path = Path("aftercast-demo"), seed: int = 0) -> None:
    """Learn to restock a shop from its logs, and check the result against the truth.

    Parameters
    ----------
    out
        The folder for the logs and the run.
    seed
        Seeds the training.
    """
    logs, run, table = out / "shop.csv", out / "run", shop.simulate(WEEKS, seed=0)
    command = ["fit", str(logs), *_OPTIONS.split(), "--out", str(run), "--seed", str(seed)]
    repeated = logs.is_file() and logs.read_bytes() == table.write_csv().encode()
    if logs.exists() and not repeated:
        raise InputError(f"{printable(logs)} is not the demo's own file. Choose another --out.")
    write_table(table, logs)
    print(
        "An ice-cream shop orders tubs each morning. Its manager ignores the weather.\n"
        f"{printable(logs)} holds {WEEKS:,} weeks of those decisions. Learning from them alone:\n\n"
        f"  aftercast {printable(shlex.join(command))}\n",
        flush=True,
    )
    app([*command, "--overwrite"] if repeated else command)
    before, after = shop.weekly_profit(), shop.weekly_profit(aftercast.load_policy(run).act)
    found = json.loads((run / "evaluation.json").read_bytes())
    print(f"\n{'Weekly profit':<18}{'True':>8}   Estimated from the logs (95% interval)")
    for label, truth, estimate in (
        ("Before (manager)", before, found["logged"]),
        ("After (policy)", after, found["policy"]),
        ("Gain", after - before, found["gain"]),
    ):
        bounds = "" if estimate["low"] is None else " ({low:.1f} to {high:.1f})".format(**estimate)
        print(f"{label:<18}{truth:>8.1f}   {estimate['value']:.1f}{bounds}")
