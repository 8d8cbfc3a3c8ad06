"""All of this machine's worker processes, with their templates kept to a budget of host memory."""

from collections.abc import Callable

from stoker.core.models.templates import over_budget
from stoker.host.bases import Bases
from stoker.host.family import Family, Heritage
from stoker.host.launcher import Launcher
from stoker.spec.units import format_size


class Workers:
    def __init__(self, template_budget: int) -> None:
        self._budget = template_budget
        self._launcher = Launcher()
        self._bases = Bases(self._launcher)
        self._families: dict[Family, Callable[[str], None]] = {}

    def add(self, heritage: Heritage, on_note: Callable[[str], None]) -> Family:
        family = Family(heritage, self._launcher, self._bases, on_note)
        self._families[family] = on_note
        return family

    def remove(self, family: Family) -> None:
        del self._families[family]
        family.end()

    def keep_to_budget(self) -> None:
        templates = {family: template for family in self._families if (template := family.template())}
        for family in over_budget(templates, self._budget):
            family.drop_template()
            budget = format_size(self._budget)
            self._families[family](f"templates are over their budget of {budget}, so its next wake loads it again")

    async def close(self) -> None:
        await self._launcher.close()
        for family in self._families:
            family.end()
