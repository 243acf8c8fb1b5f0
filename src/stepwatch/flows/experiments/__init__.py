"""Runs that answer one question: A/B, confirm and bisect."""
