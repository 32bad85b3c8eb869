"""elkhorn, under the name of TensorFlow Lite's runtime."""

__all__ = ["interpreter"]
__version__ = "2.14.0"
"""The last release under this name, whose interface `interpreter` has."""
