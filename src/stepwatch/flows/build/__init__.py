"""Sources and builds."""
