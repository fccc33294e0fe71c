"""Reading whole orders from Alpaca, in as few requests as can be.

Alpaca gives legs and replacements client ids of its own, leaves held legs out of the open orders,
and lists a leg alone once its entry has filled. This module joins them to the order they came from.
"""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tradewarden.brokers.alpaca.orders import Chain, Family
from tradewarden.brokers.alpaca.wire import Reader, WireOrder
from tradewarden.core.clock import MINUTE, Clock, to_datetime
from tradewarden.core.errors import BrokerUnavailable

_PAGE = 500
_MOST_REPLACED = 5000  # kept between listings
_TRUST_HIDDEN_LEGS_SECS = 15 * MINUTE  # how long a listed leg vouches for its unlisted sibling
_LEG_CLOCK_SLACK = timedelta(minutes=1)


class Families:
    """Remembers the families that still work, and replaced orders, which never change again."""

    def __init__(self, reader: Reader, clock: Clock) -> None:
        self._reader, self._clock = reader, clock
        self._working: dict[str, tuple[Family, int]] = {}  # by client id, with when it was read
        self._client_ids: dict[str, str] = {}  # of each working family, by its members' broker ids
        self._replaced: dict[str, WireOrder] = {}  # by broker id

    def fetch(self, client_id: str) -> Family | None:
        """The family as it is now, or None when Alpaca shows no such order."""
        if known := self._working.get(client_id):
            return self.complete(self._by_id(known[0].root[0].id))
        path, params = "/v2/orders:by_client_order_id", {"client_order_id": client_id}
        order = self._reader.find(path, WireOrder, params)
        return self.complete(self._nested(order)) if order else None

    def known(self, client_id: str) -> Family | None:
        """The family as it was last read, if it was working then."""
        return self._working[client_id][0] if client_id in self._working else None

    def working(self) -> dict[str, Family]:
        """Everyone's working families by client id. One request, unless a bracket has changed."""
        families: dict[str, Family] = {}
        for order in self._pages(status="open"):
            if family := self._family_of(order):
                families[family.id] = family
        for client_id in self._working.keys() - families.keys():
            self._forget(client_id)
        if len(self._replaced) > _MOST_REPLACED:
            self._replaced = {k: o for k, o in self._replaced.items() if k in self._client_ids}
        return families

    def submitted_since(self, since: int) -> dict[str, Family]:
        orders = list(self._pages(status="all", after=to_datetime(since - 1).isoformat()))
        for order in orders:
            self._keep_if_replaced(order)
        families, placed = dict[str, Family](), set[str]()
        for order in orders:
            if order.id not in placed and (family := self._family_of(order)):
                families[family.id] = family
                placed.update(member.id for _, chain in family.members() for member in chain)
        return families

    def complete(self, order: WireOrder) -> Family:
        """The family of a top-level order that came with its legs."""
        root = self._chain(order)
        legs = {leg.id: leg for o in root if o.is_grouped for leg in o.legs or ()}
        chains = {chain[0].id: chain for chain in map(self._chain, legs.values())}
        family = Family(root, tuple(chains.values()))
        self._forget(family.id)
        if not family.is_closed:
            self._working[family.id] = family, self._clock.now
            for _, chain in family.members():
                self._client_ids.update({member.id: family.id for member in chain})
        return family

    def _forget(self, client_id: str) -> None:
        if known := self._working.pop(client_id, None):
            for _, chain in known[0].members():
                for member in chain:
                    self._client_ids.pop(member.id, None)

    def _family_of(self, order: WireOrder) -> Family | None:
        if not order.symbol:
            return None  # a spread of options
        is_whole = not order.is_grouped or bool(order.legs)
        if is_whole and not order.replaces and not order.replaced_by and _is_root(order):
            return self.complete(order)
        if client_id := self._client_ids.get(order.id):
            family, read_at = self._working[client_id]
            fresh = self._clock.now - read_at < _TRUST_HIDDEN_LEGS_SECS
            return family if fresh and _shows(family, order) else self.fetch(client_id)
        return self.complete(order) if is_whole and _is_root(order) else self._search(order)

    def _search(self, member: WireOrder) -> Family:
        """Find the order that a lone leg belongs to. They were created together."""
        chain = self._chain(member)
        ids = {order.id for order in chain}
        after: datetime = chain[0].created_at - _LEG_CLOCK_SLACK
        for order in self._pages(status="all", after=after.isoformat(), symbols=member.symbol):
            if any(leg.id in ids for leg in order.legs or ()) and _is_root(order):
                return self.complete(order)
        return self.complete(self._nested(member))

    def _chain(self, order: WireOrder) -> Chain:
        chain, seen = deque([order]), set[str]()
        while link := chain[0].replaces or (
            chain[-1].status == "replaced" and chain[-1].replaced_by
        ):
            if link in seen:
                raise BrokerUnavailable(
                    f"the replacements of order {order.id} go round in a circle"
                )
            seen.add(link)
            (chain.appendleft if chain[0].replaces else chain.append)(self._by_id(link))
        return tuple(chain)

    def _nested(self, order: WireOrder) -> WireOrder:
        return self._by_id(order.id) if order.is_grouped and not order.legs else order

    def _by_id(self, broker_id: str) -> WireOrder:
        if broker_id in self._replaced:
            return self._replaced[broker_id]
        order = self._reader.get(f"/v2/orders/{broker_id}", WireOrder, {"nested": "true"})
        self._keep_if_replaced(order)
        return order

    def _keep_if_replaced(self, order: WireOrder) -> None:
        if order.status == "replaced" and order.replaced_by and not order.legs:
            self._replaced[order.id] = order

    def _pages(self, after: str | None = None, **filters: Any) -> Iterator[WireOrder]:
        """Oldest first. Later pages go by order id, since many orders can share one time."""
        query = {"nested": "true", "direction": "asc", "limit": _PAGE, **filters}
        start: dict[str, str | None] = {"after": after}
        while True:
            page = self._reader.get("/v2/orders", list[WireOrder], query | start)
            yield from page
            # Legs may count towards the limit, so a full page can look short.
            if sum(1 + len(order.legs or ()) for order in page) < _PAGE:
                return
            start = {"after_order_id": page[-1].id}


def _is_root(order: WireOrder) -> bool:
    """False for a bracket's target that is listed with the stop, on its own side, beneath it."""
    return order.order_class == "oco" or all(leg.side != order.side for leg in order.legs or ())


def _shows(family: Family, order: WireOrder) -> bool:
    """Whether `family` already has `order` and its listed legs as they are now."""
    known = {_state(member) for _, chain in family.members() for member in chain}
    return all(_state(member) in known for member in (order, *(order.legs or ())))


def _state(order: WireOrder) -> tuple[object, ...]:
    return order.id, order.status, order.filled_qty, order.updated_at
