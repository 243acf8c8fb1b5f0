"""Measures a PyTorch program that was not changed for it."""
