"""The error that users see."""


class InputError(ValueError):
    """Something the user can put right: what it concerns, what is wrong with it, and what to do."""

    def __init__(
        self, subject: str, cause: str, fix: str, measured: float | None = None, limit: float | None = None
    ) -> None:
        super().__init__(subject, cause, fix, measured, limit)
        self.subject, self.cause, self.fix = subject, cause, fix
        self.measured, self.limit = measured, limit

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.fix}."
