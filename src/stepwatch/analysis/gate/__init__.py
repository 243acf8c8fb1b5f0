"""From a suite's history and its team's decisions to incidents and verdicts. It is given runs, and no store."""
