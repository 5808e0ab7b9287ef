class ReadError(ValueError):
    """Input that cannot be read. The message names the cause and what to change."""


class FeedError(OSError):
    """A source or an output that cannot be used."""
