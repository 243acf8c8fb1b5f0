"""Submit, poll and cancel a Job. No launcher knows a trainer."""
