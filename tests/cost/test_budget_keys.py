"""`budget` as people write it, and as the commands with no server see it."""

import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from stoker.spec.errors import Mistakes
from stoker.spec.project import json_schema, parse_project

PAGE = (Path(__file__).parents[2] / "docs/budgets.md").read_text()


def read(budget):
    return parse_project({"project": "p", "budget": budget}).budget


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (500, (500, "money", "month")),
        (0.00001, (0.00001, "money", "month")),
        ("0.125", (0.125, "money", "month")),
        ("$1,500.50", (1500.5, "money", "month")),
        ("10 000 USD per week", (10_000, "money", "week")),
        ("2.5k/mo", (2500, "money", "month")),
        ("50 daily", (50, "money", "day")),
        ("200 GPU-hours a day", (200, "gpu_hours", "day")),
        ("200h", (200, "gpu_hours", "month")),
        ({"limit": "8 gpu hours", "period": "Weekly"}, (8, "gpu_hours", "week")),
    ],
)
def test_amounts_are_read_as_people_type_them(written, meant):
    budget = read(written)
    assert (budget.limit, budget.unit, budget.period) == meant
    assert (budget.warn_at, budget.stop_work) == (0.8, False)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (0, "For no limit, leave `budget` out"),
        (-5, "is not an amount"),
        (True, "is not an amount"),
        ("5m", "is not an amount"),
        ("$5 GPU-hours", "is not an amount"),
        ("1.500", "may mean 1500 or 1.5"),
        ("12,5", "decimals with a point"),
        ("€500", "converts no currencies"),
        ("500 a year", "not one of day, week, month"),
        ([500], "is a list"),
        ({"period": "day"}, "needs a `limit`"),
        ({"monthly": 5}, "Did you mean `limit`"),
        ({"limit": "5 a day", "period": "week"}, "only one of the two periods"),
        ({"limit": 500, "warn_at": 400}, "as in 80%"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_fix(written, words):
    with pytest.raises(Mistakes, match=re.escape(words)):
        read(written)


def test_money_needs_a_price_where_there_is_no_list():
    with pytest.raises(Mistakes, match=r"pools\.local\.budget.*would never be reached"):
        parse_project({"project": "p", "pools": {"local": {"budget": 5}}})


def test_the_pages_example():
    example = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    jsonschema.Draft7Validator(json_schema()).validate(example)
    project = parse_project({"project": "p", **example})
    assert list(map(str, project.pool_budgets.values())) == ["50 a day", "300 GPU-hours a week"]


def test_an_export_says_that_it_leaves_budgets_out(stack):
    stack.write("""
        budget: 500
        pools: {lab: {kind: kubernetes, budget: 5}, other: {kind: kubernetes, budget: 5}}
        jobs: {train: {pool: lab, image: example.com/train:1}}
    """)
    report = stack.run("export", "train", "--to", "kubernetes")
    assert re.findall(r"(\S+): Only Stoker's server acts on it", report) == ["pools.lab.budget", "budget"]
