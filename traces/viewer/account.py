"""A frontend's own account, as sections of the summary."""

from tiletick.sim.account import Account
from tiletick.traces.viewer.markup import Section, bullets, table

_NARROW_COLUMNS = 4


def account_sections(account: Account | None) -> list[Section]:
    if account is None:
        return []
    tables = [
        Section(title, table(headings, rows), wide=len(headings) > _NARROW_COLUMNS)
        for title, headings, rows, _ in account.tables
    ]
    return [Section("Result", bullets(account.headline), wide=True), *tables] if account.headline else tables
