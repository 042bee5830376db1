"""What a phase does next. `gate.py` decides within a turn, and `next_turn.py` between turns."""
