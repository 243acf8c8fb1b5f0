"""Markdown, JUnit, annotations and chat messages."""
