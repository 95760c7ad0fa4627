"""The errors and warnings that users can catch."""

from typing import Any


class SojournError(Exception):
    """The base of every error that sojourn raises on purpose."""


class ModelError(SojournError, ValueError):
    """The model's functions or spaces cannot be used as written."""


class GradientError(ModelError):
    """The density is finite at a point where its gradient is not."""


class DataError(SojournError, ValueError):
    """The data is missing, malformed, or does not fit the model."""


class OptionError(SojournError, ValueError):
    """An option has a value that cannot be honoured."""


class LimitError(SojournError):
    """The request is past a stated limit of size."""


class FileError(SojournError):
    """A file cannot be read or written."""


class ConvergenceWarning(UserWarning):
    """The verdict is bad: the draws should not be trusted as they are."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `fit` holds the draws so far, cut to the shortest chain."""

    def __init__(self, fit: Any) -> None:
        super().__init__("The draws so far are in this exception's .fit, and in sj.last_fit().")
        self.fit = fit
