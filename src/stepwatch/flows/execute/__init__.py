"""From jobs to runs."""
