"""Results from and to other tools."""
