"""From stored runs to verdicts and incidents."""
