"""The project's words as frozen types."""
