"""A `cron` as a CronJob reads it. Stoker's are Debian's, which say more."""

import re
from datetime import datetime

from cronsim import CronSim

from stoker.spec.schedules.cron import Cron

_ANY_TIME = datetime(2000, 1, 1)


def schedule_of(cron: Cron) -> str | None:
    """None if no schedule means the same days."""
    *others, day, month, weekday = cron.expression.split()
    if re.search("[L#]", day + weekday):  # the last day, or the second Monday
        return None
    parsed = CronSim(cron.expression, _ANY_TIME)
    if re.search("[7/]", weekday) and not re.fullmatch(r"\*/\d+", weekday):  # its Sunday is only 0
        weekday = ",".join(map(str, sorted({each % 7 for each in parsed.weekdays if isinstance(each, int)})))
    # A day must fit both fields if one is a plain star, and else either. Debian counts */2 as a star too.
    needs_both = bool({"*", "*/1"} & {*day.split(","), *weekday.split(",")})
    return " ".join([*others, day, month, weekday]) if needs_both == parsed.day_and else None
