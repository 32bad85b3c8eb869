"""A driver and runtime for Coral Edge TPUs."""
