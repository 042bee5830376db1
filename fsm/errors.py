"""What a caller can get wrong. Limits and give-ups are results, not errors."""


class UnknownRun(LookupError):
    """There is no such run, or it is another owner's."""


class CommandError(ValueError):
    """The run cannot take this command as it stands, and is unchanged."""


class Misfit(CommandError):
    """This code cannot carry the run on, though other code may. The message is for developers."""
