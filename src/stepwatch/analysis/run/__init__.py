"""From the steps of one run to its figures and its diagnosis."""
