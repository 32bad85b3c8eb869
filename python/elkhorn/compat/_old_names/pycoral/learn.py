"""Fails to import, and says why."""

import elkhorn.compat.learn  # noqa: F401

__all__: list[str] = []
