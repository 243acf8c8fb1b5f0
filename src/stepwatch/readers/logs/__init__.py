"""From the lines of a log to steps, facts and symptoms."""
