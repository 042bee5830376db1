"""A run's state: its stored form, changes to it, and which of its fields are secret."""
