"""A staff helpdesk's tools, over SQLite. HELPDESK_DB names the database."""

import os
import sqlite3
from contextlib import closing

__all__ = ["cancel_leave", "get_balance", "open_ticket", "read_ticket", "request_leave"]


def query(sql: str, *values: object) -> list[dict[str, object]]:
    with closing(sqlite3.connect(os.environ["HELPDESK_DB"])) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql, values)]


def get_balance(employee: str) -> dict[str, object]:
    """Days of leave left."""
    rows = query(
        "SELECT allowance - (SELECT coalesce(sum(days), 0) FROM leave WHERE employee = staff.id) "
        "AS days_left FROM staff WHERE id = ?",
        employee,
    )
    return rows[0] if rows else {"error": f"no employee {employee}"}


def request_leave(employee: str, start: str, days: int) -> dict[str, object]:
    """Book leave. start is YYYY-MM-DD."""
    left = get_balance(employee).get("days_left", 0)
    if not isinstance(left, int) or not 0 < days <= left:
        return {"error": f"only {left} days are left"}
    rows = query("INSERT INTO leave VALUES (NULL, ?, ?, ?) RETURNING id AS leave_id", employee, start, days)
    return rows[0]


def cancel_leave(leave_id: int) -> dict[str, object]:
    """Cancel booked leave."""
    rows = query("DELETE FROM leave WHERE id = ? RETURNING id AS cancelled", leave_id)
    return rows[0] if rows else {"error": f"no leave {leave_id}"}


def read_ticket(ticket_id: int) -> dict[str, object]:
    """An IT ticket's status and text."""
    rows = query("SELECT status, text FROM tickets WHERE id = ?", ticket_id)
    return rows[0] if rows else {"error": f"no ticket {ticket_id}"}


def open_ticket(text: str) -> dict[str, object]:
    """Report an IT problem."""
    return query("INSERT INTO tickets VALUES (NULL, 'open', ?) RETURNING id AS ticket_id", text)[0]
