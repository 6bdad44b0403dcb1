"""The ways in which one try at a file fails. Each message says what was wrong with it."""


class FetchError(Exception):
    """Another try would end the same way."""


class AbsentError(FetchError):
    """The server has no such file."""


class PassingError(FetchError):
    """Another try may succeed, after ``wait`` seconds at the least."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait
