"""The error for a workload that a pool's cards can't run."""

from stoker.core.findings import Rule
from stoker.spec.errors import SpecError

OVERRIDE = "To try it all the same, pass --skip-checks."


class Misfit(SpecError):
    """In parts, since `stoker check` reports it under its rule."""

    def __init__(self, rule: Rule, cause: str, fix: str, setting: tuple[str, ...] = ("gpu",)) -> None:
        super().__init__(f"{cause} {fix}")
        self.rule, self.cause, self.fix = rule, cause, fix
        self.setting = setting  # the workload's key that it is about
