"""What a fitted Q says about each row, whether it was counted or trained."""

from typing import NamedTuple

import numpy as np

from aftercast.evaluation.evidence import Evidence, Floats


class Values(NamedTuple):
    state: Floats  # V(s) under the policy
    action: Floats  # Q(s, a) of the logged action
    following: Floats  # V(s′)

    def residuals(self, evidence: Evidence) -> Floats:
        """r + γ·V(s′) − Q(s, a), or 0 where the sequel was not logged."""
        error = evidence.reward + evidence.carry * self.following - self.action
        return np.where(evidence.usable, error, 0.0)


class Model(NamedTuple):
    fitted: Values
    balanced: Values
    """Adjusted so that the residuals, under `weights`, sum to zero."""
    weights: Floats
    """How often the policy would make each logged decision, over all of its future."""
    visits: Floats
    """The same for the row's observation, whatever the action."""
    doubt: Floats
    """In reward units: how wrong a visit could be, for lack of data on the policy's action."""
    solved: bool
