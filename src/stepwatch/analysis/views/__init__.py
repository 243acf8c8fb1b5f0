"""What reports show besides verdicts: tables, sweeps, machines and steps. Nothing here judges."""
