"""The errors that users are meant to read."""


class InputError(ValueError):
    """The logs, rows or settings cannot be used. The message gives the place and the remedy."""


class DivergenceError(RuntimeError):
    """Training produced numbers that are not finite, so there is no policy."""
