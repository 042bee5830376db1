"""The shell around the core: leases, appends, tasks and waiting. All of a run's I/O starts here."""
