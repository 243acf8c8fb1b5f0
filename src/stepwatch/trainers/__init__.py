"""How each trainer is started and how its output is read."""
