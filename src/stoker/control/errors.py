"""Why a command was refused, apart from a mistake in what was written (SpecError)."""


class NotFound(Exception):
    pass


class Forbidden(Exception):
    pass


class Conflict(Exception):
    """It makes no sense in the present state."""


class OverBudget(Conflict):
    """It would spend from a budget that is spent."""


class MissingTrees(Exception):
    """The snapshots that have to be uploaded before this can be applied."""

    def __init__(self, keys: list[str]) -> None:
        fix = "Upload these snapshots" if keys else "Name a snapshot of the project's folder as `code`"
        super().__init__(f"{fix}, then send this again.")
        self.keys = keys
