"""Logging for the commands that keep running: `worker`, `serve` and `mcp`."""

import logging
import time

from .plain import printable

QUIET_SECONDS = 60.0


def log_to_terminal() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(_QueueNoise())
    logging.basicConfig(handlers=[handler])  # Unless the workflow's module has set logging up.
    logging.getLogger("phasegate.worker").setLevel(logging.INFO)


class _PrintableFormatter(logging.Formatter):
    """A log formatter that replaces control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _QueueNoise(logging.Filter):
    """A log filter that cuts pydocket's many tracebacks in an outage to one line a minute."""

    quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("docket"):
            return True
        if time.monotonic() < self.quiet_until:
            return False
        self.quiet_until = time.monotonic() + QUIET_SECONDS
        cause = f" ({record.exc_info[1]})" if record.exc_info else ""
        record.msg, record.args, record.exc_info = f"Queue: {record.getMessage()}{cause}", (), None
        return True
