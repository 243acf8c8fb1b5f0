"""Trainers that a few lines of data describe."""
