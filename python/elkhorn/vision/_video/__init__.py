"""Reads and writes videos, animations and camera streams. PyAV is imported only on use."""
