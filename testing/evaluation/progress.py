"""Progress on standard error: a bar on a terminal, and a line for each trial in a log."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .report import Trial
from .table import one_line


@contextmanager
def progress(total: int) -> Iterator[Callable[[Trial], None]]:
    """Yields the function to call with each finished trial."""
    from rich import progress as bars
    from rich.console import Console

    counts = Counter[str]()
    bar = bars.Progress(
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        "{task.description}",
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("", total=total)

    def on_bar(trial: Trial) -> None:
        counts[trial.outcome] += 1
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        bar.update(task, advance=1, description=tally)

    def on_line(trial: Trial) -> None:
        counts[trial.outcome] += 1
        line = f"{counts.total()}/{total} {trial.outcome}: {trial.case}"
        print(one_line(line), file=sys.stderr, flush=True)

    if sys.stderr.isatty():
        with bar:
            yield on_bar
    else:
        yield on_line
