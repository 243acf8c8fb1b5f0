"""Where a device's time went."""
