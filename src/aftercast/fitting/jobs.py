"""What a fit was asked for: checked, and told apart from any other request."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from aftercast.digests import digest
from aftercast.errors import InputError
from aftercast.learners.checks import require_count, require_seed
from aftercast.learners.settings import RCE, Auto, CLearning, Learner
from aftercast.logs import Logs, Observations, option
from aftercast.stores import Store
from aftercast.training.returns import require_discount, require_futures, require_returns


@dataclass(frozen=True, eq=False)
class Job:
    logs: Logs
    """Of a store, its sample."""
    store: Store | None
    learner: Learner
    steps: int | None
    discount: float
    seeds: list[int]
    evaluate: bool
    holdout: float | None

    @classmethod
    def of(
        cls,
        logs: Logs | Store,
        learner: Learner | None,
        steps: int | None,
        discount: float,
        seeds: Iterable[int],
        evaluate: bool,
        holdout: float | None,
    ) -> Self:
        learner = Auto() if learner is None else learner
        store, logs = (logs, logs.sample) if isinstance(logs, Store) else (None, logs)
        if not isinstance(logs, Logs):
            raise InputError(
                f"fit takes the result of read_logs(...), not a {type(logs).__name__}."
            )
        if not isinstance(learner, Learner):
            raise InputError(f"The learner must be one like CRR() or BC(), not {learner!r}.")
        steps = None if steps is None else require_count("steps", steps)
        require_discount(discount)
        seeds = _distinct(seeds)
        job = cls(logs, store, learner, steps, float(discount), seeds, bool(evaluate), holdout)
        if (evaluate and job.by_rewards) or learner.needs_rewards:
            remedy = f" To only imitate, use BC with {option('evaluate', False)}."
            require_returns(logs, discount, remedy, store.summary()["timeouts"] if store else None)
        if isinstance(learner, CLearning | RCE):
            require_futures(logs, discount)
        if holdout is not None and not evaluate:
            raise InputError("holdout has no use without an evaluation. Leave it unset.")
        if holdout is not None and store and len(store.shards) > 1:
            raise InputError("A store holds out its last shard. Leave holdout unset.")
        return job

    @property
    def by_rewards(self) -> bool:
        """How it is judged. A reward says nothing of goals that the logs' episodes did not have."""
        if isinstance(self.learner, RCE):
            return self.logs.rewards is not None
        return not isinstance(self.learner, CLearning)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the result. The logs count by their content, wherever they lie."""
        logs, learner = self.logs, self.learner.to_dict()
        if isinstance(self.learner, RCE):
            learner["examples"] = digest(*_arrays(logs.schema.encode(self.learner.examples)))
        return {
            "logs": digest(
                logs.schema.to_dict(), self.store.digest if self.store else _content(logs)
            ),
            "roles": logs.roles.to_dict(),
            "learner": learner,
            "steps": self.steps,
            "discount": self.discount,
            "seed": self.seeds[0] if len(self.seeds) == 1 else self.seeds,
            "evaluate": self.evaluate,
            "holdout": self.holdout,
        }


def _distinct(seeds: Iterable[int]) -> list[int]:
    given = list(seeds) if isinstance(seeds, Iterable) else []
    for seed in given:
        require_seed(seed)
    if not given or len(set(given)) < len(given):
        raise InputError(f"seeds must list different seeds, such as [0, 1, 2], not {seeds!r}.")
    return [int(seed) for seed in given]


def _content(logs: Logs) -> str:
    decisions = (logs.actions, logs.rewards, logs.propensity, logs.time)
    episodes = (logs.following, logs.terminal, logs.starts, logs.episode_keys, logs.group_keys)
    return digest(*_arrays(logs.observations), *decisions, *episodes)


def _arrays(rows: Observations) -> tuple[object, ...]:
    return rows.numbers, rows.codes, rows.allowed, *rows.images
