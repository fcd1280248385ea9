import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from desk import get_balance, query


def fresh_database(vars):
    with TemporaryDirectory() as folder:
        os.environ["HELPDESK_DB"] = f"{folder}/desk.db"
        with closing(sqlite3.connect(os.environ["HELPDESK_DB"])) as database:
            database.executescript(Path(__file__).with_name("seed.sql").read_text())
        yield lambda: get_balance(vars["employee"]) | query("SELECT count(*) AS tickets FROM tickets")[0]
