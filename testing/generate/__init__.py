"""Makes the arguments, ids and replies that a simulated model gives."""
