"""What experiment trackers and CSV loggers keep of a run. No store is changed or created by reading it."""
