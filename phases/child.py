"""`ChildTool`: all that a phase knows of child runs. The rest is in `fsm/tree/`."""

from dataclasses import dataclass
from typing import Any

from ..tools import Tool


@dataclass(frozen=True, eq=False, repr=False)
class ChildTool(Tool):
    """A tool whose call is a run of `workflow`.

    The gate spawns the child. Once that has ended and all earlier calls are settled, `fn` runs as
    any tool does, with the child's `Run` as its argument `child`.
    """

    workflow: Any = None
