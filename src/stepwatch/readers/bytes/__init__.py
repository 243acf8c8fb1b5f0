"""From paths to bytes and text, however they are packed."""
