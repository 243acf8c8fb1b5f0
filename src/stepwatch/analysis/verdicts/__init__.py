"""From runs to findings and verdicts."""
