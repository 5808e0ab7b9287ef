class InputError(ValueError):
    """Data or a setting that cannot be used. The message says what to change."""


class StoreError(OSError):
    """The store cannot be read or written just now. It is left as it was."""
