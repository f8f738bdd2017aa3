"""The pure core, driven by hand: items in a dict, and a clock that the test moves."""

import json
from dataclasses import replace

from router.cases import arrivals, identity
from router.cases.authority import Actor
from router.cases.case import Item
from router.cases.decide import decide
from router.cases.identity import CaseName
from router.cases.inputs import Acted, RequestPublished, TimerDue
from router.formats.decode import decode
from router.records import Record
from schemas.orders import Order
from schemas.packet import Packet
from tests.support.events import NOW, as_bytes, as_headers, echo, policy


class World:
    def __init__(self, policy_text=""):
        self.policy = policy(policy_text)
        self.now = NOW
        self.items, self.cases, self.history = {}, {}, []
        self.outgoing, self.packets, self.notices = [], [], []
        self.publishing, self.unpublished = True, []
        self.offset = 0

    @property
    def case(self):
        """The case opened last."""
        return list(self.cases.values())[-1]

    @property
    def routes(self):
        return [packet["route"] for packet in self.packets]

    def send(self, event, headers=None, key=None):
        self.offset += 1
        record = Record("in", 0, self.offset, self.now, as_bytes(event), key, as_headers(headers))
        (arrival,) = decode(record, now=self.now, source=self.policy.sources[0])
        return self._admit(arrival)

    def act(self, action, *, case=None, roles=("admin",), revision=None, **given):
        """On the case opened last. Raises RefusedError."""
        case = self.cases[(case or self.case).id]
        order, actor = Order(action=action, **given), Actor("ada", frozenset(roles))
        sources = {"in": self.policy.sources[0]}
        self.apply(case.item_key, Acted(case.id, order, actor, revision, sources=sources))

    def answer(self, event):
        """Sends the event as a worker's report on the last packet."""
        return self.send(event, echo(self.packets[-1]))

    def _admit(self, arrival):
        names = {
            case.id: CaseName(case.item_key, case.workflow, case.step, case.item_id)
            for case in self.cases.values()
        }
        return self.apply(*arrivals.address(arrival, identity.event_key(arrival), names))

    def wait(self, milliseconds):
        """Moves the clock on, firing each timer at its due time."""
        until = self.now + milliseconds
        while due := [c for c in self.cases.values() if c.due_at is not None and c.due_at <= until]:
            case = min(due, key=lambda each: each.due_at)
            self.now = max(self.now, case.due_at)
            self.apply(case.item_key, TimerDue())
        self.now = until

    def next_packet(self):
        """Waits for the last case's timer, and returns the packet that it sends."""
        sent = len(self.packets)
        self.wait(self.case.due_at - self.now)
        (packet,) = self.packets[sent:]
        return packet

    def publish(self):
        """Tells each case that the requests held back have now gone out."""
        waiting, self.unpublished = self.unpublished, []
        for key, published in waiting:
            self.apply(key, published)

    def apply(self, key, happening):
        decision = decide(self.items.get(key) or Item(key), happening, self.policy, self.now)
        self.items[key] = decision.item
        if case := decision.item.case:
            self.cases[case.id] = case
            if earlier := self.cases.get(case.previous_id):
                self.cases[earlier.id] = replace(earlier, next_id=case.id)
        self.history += decision.entries
        self.notices += decision.notices
        for record in decision.outgoing:
            self.outgoing.append(record)
            if record.key == record.case_id.encode():
                Packet.model_validate(packet := json.loads(record.value))
                self.packets.append(packet)
            if record.request:
                self.unpublished.append((key, RequestPublished(record.case_id, record.request)))
        if self.publishing:
            self.publish()
        if decision.refusal:
            raise decision.refusal
        for report in decision.reread:
            self._admit(report)
        return decision.result


def first_packet(event, policy_text="", headers=None):
    """What a lone event leads to."""
    world = World(policy_text)
    world.send(event, headers)
    return world.packets[0] if world.packets else world.next_packet()
