"""From files to a run."""
