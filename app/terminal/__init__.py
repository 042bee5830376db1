"""Shows a run in a terminal, and takes the user's answers."""
