class ReadError(ValueError):
    """Input that cannot be read. The message names the cause and what to change."""


class FeedError(OSError):
    """A source or an output that cannot be used."""


class BusyError(FeedError):
    """A server that asks to be left alone for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class StatusError(FeedError):
    """An answer in HTTP that is no success."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(StatusError):
    """A request that a server has understood, and will refuse again."""


class LoginError(RefusedError):
    """A login that was refused. Trying it often would lock the account."""

    seconds = 3600  # longer than a domain usually counts failures for

    def __init__(self, message: str) -> None:
        super().__init__(message, 401)


def installing(extra: str) -> str:
    return f'run pip install ".[{extra}]" in the folder of valvewatch'
