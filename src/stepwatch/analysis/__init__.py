"""Pure statistics. Nothing here reads, writes or prints."""
