"""Profilers' files as timelines of device operations, read in pieces so that memory stays bounded."""
