"""What has happened inside a run's phases, rebuilt from its events. Start at `progress.py`."""
