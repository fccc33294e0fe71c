"""The three financial statements, each put together from the facts of one filing."""

from collections import Counter, defaultdict
from datetime import date
from typing import Literal, NamedTuple

from tradewarden.evidence.facts import CompanyFacts, Fact

Kind = Literal["income", "balance", "cash_flow"]

ANNUAL_FORMS = ("10-K", "20-F", "40-F")
_INTERIM_FORMS = ("10-Q", "6-K")

# Each line is the first of its concepts that the filing reports: US GAAP's, then IFRS's.
LINES: dict[Kind, dict[str, str]] = {
    "income": {
        "revenue": "Revenues RevenuesNetOfInterestExpense "
        "RevenueFromContractWithCustomerExcludingAssessedTax "
        "RevenueFromContractWithCustomerIncludingAssessedTax SalesRevenueNet "
        "Revenue RevenueFromContractsWithCustomers",
        "cost_of_revenue": "CostOfRevenue CostOfGoodsAndServicesSold CostOfSales",
        "gross_profit": "GrossProfit",
        "research_and_development": "ResearchAndDevelopmentExpense",
        "selling_general_administrative": "SellingGeneralAndAdministrativeExpense",
        "operating_income": "OperatingIncomeLoss ProfitLossFromOperatingActivities",
        "interest_expense": "InterestExpense InterestExpenseNonoperating FinanceCosts",
        "pretax_income": "IncomeLossFromContinuingOperationsBeforeIncomeTaxes"
        "ExtraordinaryItemsNoncontrollingInterest IncomeLossFromContinuingOperationsBefore"
        "IncomeTaxesMinorityInterestAndIncomeLossFromEquityMethodInvestments ProfitLossBeforeTax",
        "income_tax": "IncomeTaxExpenseBenefit IncomeTaxExpenseContinuingOperations",
        "net_income": "NetIncomeLoss ProfitLossAttributableToOwnersOfParent ProfitLoss",
        "eps_basic": "EarningsPerShareBasic EarningsPerShareBasicAndDiluted "
        "BasicEarningsLossPerShare",
        "eps_diluted": "EarningsPerShareDiluted EarningsPerShareBasicAndDiluted "
        "DilutedEarningsLossPerShare",
        "diluted_shares": "WeightedAverageNumberOfDilutedSharesOutstanding "
        "AdjustedWeightedAverageShares",
    },
    "balance": {
        "cash": "CashAndCashEquivalentsAtCarryingValue CashAndCashEquivalents Cash",
        "short_term_investments": "ShortTermInvestments MarketableSecuritiesCurrent "
        "AvailableForSaleSecuritiesCurrent",
        "receivables": "AccountsReceivableNetCurrent TradeAndOtherCurrentReceivables",
        "inventory": "InventoryNet Inventories",
        "current_assets": "AssetsCurrent CurrentAssets",
        "property_and_equipment": "PropertyPlantAndEquipmentNet PropertyPlantAndEquipment",
        "goodwill": "Goodwill",
        "total_assets": "Assets",
        "payables": "AccountsPayableCurrent TradeAndOtherCurrentPayables",
        "current_liabilities": "LiabilitiesCurrent CurrentLiabilities",
        "long_term_debt": "LongTermDebtNoncurrent LongTermDebt LongtermBorrowings",
        "total_liabilities": "Liabilities",
        "equity": "StockholdersEquity EquityAttributableToOwnersOfParent "
        "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest Equity",
    },
    "cash_flow": {
        "operating_cash_flow": "NetCashProvidedByUsedInOperatingActivities "
        "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations "
        "CashFlowsFromUsedInOperatingActivities CashFlowsFromUsedInOperations",
        "investing_cash_flow": "NetCashProvidedByUsedInInvestingActivities "
        "NetCashProvidedByUsedInInvestingActivitiesContinuingOperations "
        "CashFlowsFromUsedInInvestingActivities",
        "financing_cash_flow": "NetCashProvidedByUsedInFinancingActivities "
        "NetCashProvidedByUsedInFinancingActivitiesContinuingOperations "
        "CashFlowsFromUsedInFinancingActivities",
        "capital_expenditure": "PaymentsToAcquirePropertyPlantAndEquipment "
        "PaymentsToAcquireProductiveAssets "
        "PurchaseOfPropertyPlantAndEquipmentClassifiedAsInvestingActivities",
        "depreciation": "DepreciationDepletionAndAmortization DepreciationAndAmortization "
        "AdjustmentsForDepreciationAndAmortisationExpense",
        "share_based_pay": "ShareBasedCompensation AdjustmentsForSharebasedPayments",
        "dividends_paid": "PaymentsOfDividends PaymentsOfDividendsCommonStock "
        "DividendsPaidClassifiedAsFinancingActivities",
        "share_buybacks": "PaymentsForRepurchaseOfCommonStock "
        "PaymentsToAcquireOrRedeemEntitysShares",
    },
}


class Statement(NamedTuple):
    known_at: int
    filed: str
    accession: str
    form: str
    start: str
    end: str
    currency: str
    lines: dict[str, int | float]


def statements(company: CompanyFacts, kind: Kind) -> list[Statement]:
    """One for each periodic report, in filing order. None depends on any other filing."""
    if kind not in company.derived:
        company.derived[kind] = _assemble(company, kind)
    assembled: list[Statement] = company.derived[kind]
    return assembled


def _assemble(company: CompanyFacts, kind: Kind) -> list[Statement]:
    reported: dict[str, list[tuple[str, Fact]]] = defaultdict(list)
    for line, concepts in LINES[kind].items():
        for concept in concepts.split():
            for fact in company.by_concept.get(concept, ()):
                if fact.form.startswith(ANNUAL_FORMS + _INTERIM_FORMS):
                    reported[fact.accession].append((line, fact))
    return sorted(map(_own_period, reported.values()), key=lambda statement: statement[:3])


def _own_period(reported: list[tuple[str, Fact]]) -> Statement:
    """A filing also repeats earlier periods, and may give a few figures for later dates."""
    units = Counter(fact.unit.partition("/")[0] for _, fact in reported if fact.unit != "shares")
    currency = max(sorted(units), key=units.__getitem__, default="")
    periods: dict[tuple[str, str], dict[str, int | float]] = defaultdict(dict)
    for line, fact in reported:
        if fact.unit.partition("/")[0] in (currency, "shares"):
            periods[fact.start, fact.end].setdefault(line, fact.value)
    fullest = max(map(len, periods.values()))
    whole = [period for period, lines in periods.items() if 2 * len(lines) > fullest]
    end = max(end for _, end in whole)
    starts = [start for start, ending in whole if ending == end]
    first = reported[0][1]
    if first.form.startswith(ANNUAL_FORMS):
        start = min(starts, key=lambda start: abs(_days(start, end) - 365))
    else:
        start = max(starts)  # the quarter, or the year so far where that is all there is
    known_at = max(fact.known_at for _, fact in reported)
    return Statement(
        known_at,
        first.filed,
        first.accession,
        first.form,
        start,
        end,
        currency,
        periods[start, end],
    )


def _days(start: str, end: str) -> int:
    return (date.fromisoformat(end) - date.fromisoformat(start or end)).days
