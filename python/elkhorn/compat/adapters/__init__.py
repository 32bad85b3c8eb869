"""pycoral's `adapters`. They call only an interpreter's methods, so they work on LiteRT's too."""

from . import classify, common, detect, segment

__all__ = ["classify", "common", "detect", "segment"]
