"""Homes as released versions wrote them. Each archive holds a home, its backup, its project and what it answered."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.harness import http_client

ARCHIVES = Path(__file__).with_name("homes")
PLACEHOLDER = "/srv/archived"  # in place of the folder that it was made in
USER = {"LOGNAME": "keeper", "USER": "keeper"}
CARDS = ("--simulate-gpus", "2xL4")


def replace_in(home, old, new):
    """In every text of its database and its logs, whatever their version."""
    with closing(sqlite3.connect(home / "stoker.db")) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                change = f'UPDATE {table} SET "{column}" = replace("{column}", ?1, ?2) WHERE instr("{column}", ?1)'
                database.execute(change, [old, new])
        database.commit()
        database.execute("VACUUM")
    for file in (home / "logs").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def ask(stack, routes):
    with http_client(headers={"Authorization": f"Bearer {stack.address['token']}"}) as http:
        return {route: http.get(f"{stack.address['url']}/api/v1/{route}").raise_for_status().json() for route in routes}
