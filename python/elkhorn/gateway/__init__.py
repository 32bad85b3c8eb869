"""The server behind `elkhorn gateway`: pictures in, findings out, over HTTP and ZeroMQ."""

__all__: list[str] = []
