"""The search for the best settings. It asks for trials and is told their results, and starts nothing itself."""
