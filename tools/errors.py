"""The four failures that a tool may raise, and the error for a faulty definition."""


class WorkflowError(ValueError):
    """A tool, phase or workflow is defined wrongly. The message says how to mend it."""


class TransientError(Exception):
    """It may work in a moment. An idempotent tool is retried without the model's knowledge."""


class ArgumentError(Exception):
    """The model passed something unusable, and is told what to pass instead."""

    def __init__(self, message: str = "", *, field: str = "", expected: str = "") -> None:
        super().__init__(message)
        self.field = field
        self.expected = expected


class BusinessError(Exception):
    """A fact that stands, such as "already refunded". The model is told; nothing is retried."""

    def __init__(self, message: str, *, instead: str = "") -> None:
        super().__init__(message)
        self.instead = instead


class FatalError(Exception):
    """Nothing can mend it. The run fails with this message."""
