"""What a check tells its user: a shrunk failure, or what it covered."""
