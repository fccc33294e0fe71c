"""Everything that a strategy or an agent can look up, bounded by one clock."""

from dataclasses import dataclass

from tradewarden.evidence.filings import Filings
from tradewarden.evidence.macro import Macro
from tradewarden.evidence.manual import Manual
from tradewarden.evidence.news import News
from tradewarden.evidence.sql import Sql
from tradewarden.market.indicators import Indicators


@dataclass(frozen=True, slots=True)
class Evidence:
    indicators: Indicators
    macro: Macro
    news: News
    filings: Filings
    sql: Sql
    docs: Manual

    def close(self) -> None:
        self.sql.close()
