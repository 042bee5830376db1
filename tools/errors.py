"""The failures that a tool may raise, and the error for a faulty definition."""


class WorkflowError(ValueError):
    """A tool, phase or workflow is defined wrongly. The message says how to mend it."""


class TransientError(Exception):
    """A failure that may soon pass, such as an outage.

    An idempotent tool is retried. For any other tool, the call's outcome is unknown.
    """


class NotSentError(TransientError):
    """A call never reached its server, so it had no effect, whether idempotent or not."""


class ArgumentError(Exception):
    """The model passed an unusable argument. It is told why, and may call again.

    Args:
        message: What is wrong.
        field: The name of the argument.
        expected: What to pass instead, such as "a date as YYYY-MM-DD".
    """

    def __init__(self, message: str = "", *, field: str = "", expected: str = "") -> None:
        super().__init__(message)
        self.field = field
        self.expected = expected


class BusinessError(Exception):
    """A refusal that retrying cannot change, such as "already refunded". The model is told.

    Args:
        message: Why the call was refused.
        instead: What the model should do next.
    """

    def __init__(self, message: str, *, instead: str = "") -> None:
        super().__init__(message)
        self.instead = instead


class FatalError(Exception):
    """A failure that the run cannot recover from. The run fails with this message."""
