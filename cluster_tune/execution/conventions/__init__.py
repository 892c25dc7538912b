"""How each kind of command is called, and how its answer is read."""
