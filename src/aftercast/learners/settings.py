"""What users choose. Nothing here imports JAX, so flags and mistakes are answered at once."""

from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeVar

from aftercast.errors import InputError
from aftercast.learners import checks
from aftercast.models.architecture import Architecture, Body, EncoderFactory, Encoding, name_of

Filter = Literal["exp", "binary", "binary_max"]
Improvement = Literal["kl", "exp", "best", "none"]
Form = Literal["logsumexp", "expected"]
Prior = Literal["uniform", "clone"]
Regularize = Literal["none", "actor", "critic"]
Decay = Literal["cosine", "none"]

MOST_HISTORY, MOST_MEMBERS = 1000, 16
# An option means the same in every learner that has it, so it has one check.
_CHECKS: dict[str, checks.Check] = {
    **dict.fromkeys(
        [
            "batch_size",
            "components",
            "history",
            "frames",
            "target_every",
            "critics",
            "n_step",
            "atoms",
            "baseline_draws",
            "actor_every",
            "draws",
            "members",
        ],
        checks.require_count,
    ),
    **dict.fromkeys(
        ["learning_rate", "gradient_norm", "temperature", "penalty", "caution"],
        checks.require_positive,
    ),
    **dict.fromkeys(("expectile", "warm_start", "max_change"), checks.require_share),
    "hidden": checks.each(checks.require_count, (64, 64)),
    "convolutions": checks.each(checks.each(checks.require_count, (32, 4, 2), True), ((32, 4, 2),)),
    "coefficients": checks.each(checks.require_share, (0.5, 0.5, 0), exact=True),
    "shift": partial(checks.require_count, least=0),
    "shrinkage": checks.require_positive,
    "threshold": checks.require_number,
    **dict.fromkeys(("critic_weighted", "selective"), checks.require_flag),
    "network": checks.one_of(Body),
    "decay": checks.one_of(Decay),
    "filter": checks.one_of(Filter),
    "improve": checks.one_of(Improvement),
    "form": checks.one_of(Form),
    "prior": checks.one_of(Prior),
    "regularize": checks.one_of(Regularize),
}


@dataclass(frozen=True, kw_only=True)
class Learner:
    name: ClassVar[str]
    needs_rewards: ClassVar[bool] = True

    hidden: tuple[int, ...] | None = None
    """Widths of the hidden layers. Unset, they follow the task."""
    network: Body = "normalized"
    """Layers with normalisation, plain ReLU layers, or a residual block for each width."""
    components: int = 1
    """Gaussians in a continuous policy. Unset: 3 for crr, clearning and rce, or 1."""
    history: int = 1
    """Steps that a recurrent policy remembers, the present one included."""
    frames: int = 1
    """Steps whose observations are stacked side by side, without recurrence."""
    convolutions: tuple[tuple[int, int, int], ...] | None = None
    """Channels, kernel and stride of each layer that images pass. Unset, they follow the size."""
    shift: int | None = None
    """Pixels by which training moves images at random. Unset: a twentieth of their side."""
    encoder: EncoderFactory | None = None
    batch_size: int = 256
    """Rows in each update."""
    learning_rate: float | None = None
    """Adam's first step size. Unset: 0.002, or 0.006 for long continuous tasks."""
    decay: Decay = "cosine"
    """How the step size falls to zero."""
    gradient_norm: float | None = None
    """The length to which longer gradients are cut."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in _CHECKS and (value is not None or option.default is not None):
                object.__setattr__(self, option.name, _CHECKS[option.name](option.name, value))
        self._refuse(min(self.history, self.frames) > 1, "Use history or frames, not both.")
        self._refuse(
            max(self.history, self.frames) > MOST_HISTORY,
            f"history and frames can be at most {MOST_HISTORY:,} steps.",
        )
        self._refuse(
            self.encoder is not None and not callable(self.encoder),
            "encoder must be a function that builds the encoder from (inputs, key).",
        )

    @staticmethod
    def _refuse(wrong: object, message: str) -> None:
        if wrong:
            raise InputError(message)

    @property
    def encoding(self) -> Encoding:
        steps = max(self.history, self.frames)
        goal = getattr(self, "goal", ())
        return Encoding(steps, self.history > 1, self.convolutions or (), goal, self.encoder)

    def architecture(self, **more: Any) -> Architecture:
        return Architecture(
            self.hidden or (128, 128),
            self.hidden or (64, 64),
            self.components,
            getattr(self, "critics", 0),
            getattr(self, "atoms", 1),
            body=self.network,
            encoding=self.encoding,
            **more,
        )

    def to_dict(self) -> dict[str, Any]:
        """The settings as JSON values. Code and tables are only named."""
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return {"name": self.name} | options | {"encoder": name_of(self.encoder)}


@dataclass(frozen=True, kw_only=True)
class BC(Learner):
    """Behaviour cloning: imitate the logged actions, whatever came of them."""

    name: ClassVar[str] = "bc"
    needs_rewards: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class WithCritic(Learner):
    caution: float = 1.0
    """Multiplies the temperature or penalty that the data suggest. Higher stays nearer the logs."""
    critics: int = 2
    """Critics, of which the lowest is believed."""
    n_step: int | None = None
    """Logged rewards in each critic target. Unset: 1 for discrete actions, 5 for continuous."""
    target_every: int | None = None
    """Updates between copies of the target critic. Unset, it follows a little at each."""
    selective: bool = True
    """In long continuous tasks, learn mostly from the episodes of the better controllers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(
            not self.adapts and self.caution != 1, f"Give caution or {self._knob}, not both."
        )

    @property
    def _knob(self) -> str:
        return "penalty" if hasattr(self, "penalty") else "temperature"

    @property
    def adapts(self) -> bool:
        """Whether the data settle how near the logs it stays."""
        return getattr(self, self._knob, None) is None

    @property
    def is_selective(self) -> bool:
        return self.selective


@dataclass(frozen=True, kw_only=True)
class CRR(WithCritic):
    """Critic Regularized Regression: imitate the logged actions that a critic favours."""

    name: ClassVar[str] = "crr"

    filter: Filter = "exp"
    """How an action's advantage becomes its weight."""
    temperature: float | None = None
    """In reward units. Higher stays nearer the logs. Unset, it adapts."""
    components: int = 3
    critics: int = 1
    atoms: int = 1
    """Atoms of a distributional critic; 1 is a scalar critic."""
    baseline_draws: int = 2
    """Actions drawn from the policy to compare the logged one with."""
    actor_every: int = 1
    """Critic updates for each update of the policy."""
    members: int | None = None
    """Policies that train apart and act together. Unset: 3 in most long continuous tasks."""
    critic_weighted: bool = False
    """When acting, choose among the policy's draws by softmax(Q / temperature)."""
    draws: int = 16
    """Actions drawn at each observation: to choose among when acting, or for CQL's penalty."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(
            (self.temperature or self.caution != 1)
            and self.filter != "exp"
            and not self.critic_weighted,
            f"The {self.filter} filter has no temperature or caution. Leave them unset.",
        )
        self._refuse((self.members or 1) > MOST_MEMBERS, f"members can be at most {MOST_MEMBERS}.")

    @classmethod
    def published(cls, **changes: Any) -> Self:
        """As its authors ran it. The temperature and the critic's support follow the data."""
        return cls(**PUBLISHED_CRR | changes)


PUBLISHED_CRR: dict[str, Any] = {
    "network": "residual",
    "hidden": (1024,) * 4,
    "components": 5,
    "atoms": 21,
    "baseline_draws": 4,
    "n_step": 1,
    "critic_weighted": True,
    "learning_rate": 1e-4,
    "decay": "none",
    "gradient_norm": 40,
    "target_every": 100,
    "selective": False,
}


@dataclass(frozen=True, kw_only=True)
class OneStep(WithCritic):
    """One-step RL: fit the values of the logging policy, and improve on it once."""

    name: ClassVar[str] = "onestep"

    improve: Improvement = "kl"
    """By a reverse KL penalty, by exponential weights, by the best of some draws, or not at all."""
    temperature: float | None = None
    atoms: int = 1
    draws: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(
            (self.temperature or self.caution != 1) and self.improve in ("best", "none"),
            f"improve={self.improve!r} has no temperature or caution. Leave them unset.",
        )

    @property
    def is_selective(self) -> bool:
        """Unimproved, it stands for everyone's practice."""
        return self.selective and self.improve != "none"


@dataclass(frozen=True, kw_only=True)
class CQL(WithCritic):
    """Conservative Q-learning: a critic that thinks less of the actions that the logs lack."""

    name: ClassVar[str] = "cql"

    penalty: float | None = None
    """The weight of CQL's or ReBRAC's penalty. Higher stays nearer the logs. Unset, it adapts."""
    form: Form = "logsumexp"
    """What CQL's penalty lowers: a soft maximum over all actions, or the policy's mean."""
    prior: Prior | None = None
    """What CQL weighs actions by. Unset: a clone for long continuous tasks, or else uniform."""
    threshold: float | None = None
    """Adjust CQL's penalty so that its gap in value stays at this, in reward units."""
    temperature: float | None = None
    warm_start: float = 0.6
    """The share of CQL's steps spent cloning first."""
    draws: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(
            self.prior == "clone" and not self.warm_start, "That prior needs a warm_start."
        )
        self._refuse(self.warm_start == 1, "warm_start must be below 1.")
        self._refuse(
            not self.warm_start and self.penalty is None,
            "Set a penalty, or a warm_start above 0, which is what measures one.",
        )


@dataclass(frozen=True, kw_only=True)
class IQL(WithCritic):
    """Implicit Q-learning: value the better of the logged actions, and imitate those."""

    name: ClassVar[str] = "iql"

    expectile: float = 0.7
    """0.5 values the logging policy, and towards 1 its best actions."""
    temperature: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(not 0.5 <= self.expectile < 1, "expectile must be from 0.5 to below 1.")


@dataclass(frozen=True, kw_only=True)
class ReBRAC(WithCritic):
    """Follow the critic's gradient, at a price for distance from the logged action."""

    name: ClassVar[str] = "rebrac"

    penalty: float | None = None
    actor_every: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(self.components > 1, "ReBRAC's policy is deterministic: components must be 1.")


@dataclass(frozen=True, kw_only=True)
class ClassifierAC(WithCritic):
    """Classifier actor-critic: the critic is a classifier, whose odds are the values."""

    name: ClassVar[str] = "classifier"

    regularize: Regularize = "actor"
    """What keeps a classifier learner near the logs."""
    coefficients: tuple[float, float, float] | None = None
    """In place of regularize: the policy's share in the negatives, the TD actions and the KL."""
    critics: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(
            self.coefficients and self.regularize != "actor",
            "Give regularize or coefficients, not both.",
        )

    @property
    def shares(self) -> tuple[float, float, float]:
        named = {"none": (0, 1, 0), "actor": (0, 0, 1), "critic": (1, 1, 0)}
        return self.coefficients or named[self.regularize]


@dataclass(frozen=True, kw_only=True)
class CLearning(ClassifierAC):
    """C-learning: one policy that reaches any goal, from logs without rewards."""

    name: ClassVar[str] = "clearning"
    needs_rewards: ClassVar[bool] = False

    components: int = 3  # a logger that ignored the goal went several ways
    goal: tuple[str, ...] = ()
    """The observed columns that a goal states."""

    def __post_init__(self) -> None:
        super().__post_init__()
        names = (self.goal,) if isinstance(self.goal, str) else self.goal
        self._refuse(
            not isinstance(names, tuple | list)
            or not names
            or not all(isinstance(n, str) for n in names),
            "CLearning needs goal: the observed columns that a goal states, such as ['x', 'y'].",
        )
        object.__setattr__(self, "goal", tuple(names))


@dataclass(frozen=True, kw_only=True)
class RCE(ClassifierAC):
    """Recursive classification of examples: reach what looks like some examples of success."""

    name: ClassVar[str] = "rce"
    needs_rewards: ClassVar[bool] = False

    components: int = 3
    examples: Any = field(default=None, repr=False, compare=False)
    """A table of observations that count as success."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(self.examples is None, "RCE needs examples: rows that show success.")
        self._refuse(self.encoding.steps > 1, "Examples have no past, so RCE cannot use one.")


@dataclass(frozen=True, kw_only=True)
class Tabular(WithCritic):
    """CRR solved exactly, for observations that recur. On any other it takes the usual action."""

    name: ClassVar[str] = "tabular"

    temperature: float | None = None
    shrinkage: float | None = None
    """Rows of a state's mean outcome to add to each action's own. Unset, it follows the noise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse(self.encoding.steps > 1, "Tabular has no history or frames. Use CRR.")


Chosen = TypeVar("Chosen", bound=Learner)


@dataclass(frozen=True, kw_only=True)
class Auto(Learner):
    """Try learners from cautious to bold, and choose among them on held-out episodes."""

    name: ClassVar[str] = "auto"

    candidates: tuple[Learner, ...] = ()
    """Learners to choose among, in place of Auto's own. The first wins when in doubt."""
    max_change: float | None = None
    """The largest share of decisions that may depart from the logs' usual action."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.candidates
        self._refuse(
            not isinstance(given, tuple | list)
            or not all(isinstance(c, BC) or getattr(c, "needs_rewards", False) for c in given)
            or any(isinstance(c, Auto | type) for c in given),
            "candidates must list learners that can be judged by rewards, like [CRR(), IQL()].",
        )
        object.__setattr__(self, "candidates", tuple(given))

    def lend(self, kind: type[Chosen], **own: Any) -> Chosen:
        """A learner with whatever network settings were changed here."""
        changed = {
            f.name: getattr(self, f.name)
            for f in fields(Learner)
            if getattr(self, f.name) != f.default
        }
        if kind is ReBRAC:
            changed.pop("components", None)
        return kind(**changed | own)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"candidates": [each.to_dict() for each in self.candidates]}


LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner
    for learner in (Auto, BC, CRR, OneStep, CQL, IQL, ReBRAC, ClassifierAC, Tabular, CLearning, RCE)
}
