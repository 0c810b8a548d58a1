"""`aftercast collect` and `aftercast rollout`."""

import json
import sys
from pathlib import Path

import aftercast
from aftercast.cli.flags import JsonFlag, Switch
from aftercast.errors import InputError
from aftercast.logs import printable, write_table
from aftercast.simulators import gym


def collect(
    env_id: str,
    /,
    *,
    out: Path,
    policy: Path | None = None,
    episodes: int = 100,
    seed: int = 0,
    overwrite: Switch = False,
) -> None:
    """Write logs of a Gymnasium environment, with column names that need no roles.

    Parameters
    ----------
    env_id
        Such as CartPole-v1.
    out
        The .parquet or .csv file to write.
    policy
        A run whose policy draws the actions. By default they are uniformly random.
    overwrite
        Replace the file if it exists.
    """
    if out.exists() and not overwrite:
        raise InputError(f"{printable(out)} exists. Choose another --out, or add --overwrite.")
    actor = aftercast.load_policy(policy) if policy else None
    logs = gym.play(env_id, actor, episodes, seed, sample=True)
    write_table(logs, out)
    print(f"Wrote {logs.height:,} rows to {printable(out)}.", file=sys.stderr)


def rollout(
    run: Path, env_id: str, /, *, episodes: int = 10, seed: int = 0, as_json: JsonFlag = False
) -> None:
    """Measure a policy's true, undiscounted return in a Gymnasium environment.

    Parameters
    ----------
    run
        A folder that fit wrote.
    env_id
        Such as CartPole-v1.
    """
    returns = gym.rollout(aftercast.load_policy(run), env_id, episodes, seed)
    if as_json:
        print(json.dumps({"mean_return": returns.mean(), "returns": returns.tolist()}))
    else:
        spread = f"from {returns.min():,.6g} to {returns.max():,.6g}"
        print(f"Mean return {returns.mean():,.6g} over {episodes:,} episodes ({spread}).")
