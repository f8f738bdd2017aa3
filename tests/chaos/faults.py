"""Doing each kind of fault, and undoing it."""

import signal
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

from tests.chaos import schedule
from tests.chaos.traffic import now

PATIENCE = 180  # seconds; only a failing run waits this long


class StuckError(Exception):
    """Something that should have happened by itself did not."""


class Failover(NamedTuple):
    kind: str
    alone: bool  # no other fault overlapped
    seconds: float


class Faults:
    def __init__(self, cluster, postgres, routers, traffic):
        self._cluster, self._postgres = cluster, postgres
        self._routers, self._traffic = routers, traffic
        self.done, self.failovers = [], []
        self.called_off = threading.Event()

    def inflict(self, fault, *, alone):
        """Returns once the fault has been undone. It counts only if it really struck."""
        self.called_off.wait(fault.after)
        match fault.kind:
            case schedule.KILL | schedule.FREEZE:
                self._halt_router(fault, alone)
            case schedule.REBALANCE:
                self._rebalance(fault)
            case schedule.BROKER_KILL | schedule.BROKER_RESTART:
                self._restart_brokers(fault)
            case schedule.DATABASE_CRASH:
                self._postgres.halt()
                self.called_off.wait(fault.seconds)
                self._postgres.start()
            case _:
                self._break_links(fault)
        self.done.append(fault)

    def _halt_router(self, fault, alone):
        if fault.step:
            self._routers.set_trap(fault.step)
            try:
                replica = self._until(self._routers.caught, f"no router came to '{fault.step}'")
            finally:
                self._routers.clear_traps()
        else:
            replica = self._routers[fault.targets[0]]
        with replica.in_hand, ExitStack() as undoing:
            if fault.kind == schedule.KILL:
                replica.kill()
                undoing.callback(replica.start)
            else:
                replica.router.process.send_signal(signal.SIGSTOP)
                undoing.callback(replica.router.process.send_signal, signal.SIGCONT)
            halted_at = now()
            self.called_off.wait(fault.seconds)
            if fault.step in schedule.PUBLISHING:
                resumed_at = self._until(
                    lambda: self._traffic.first_batch_after(halted_at),
                    f"no other router took over publishing ({fault})",
                )
                self.failovers.append(Failover(fault.kind, alone, (resumed_at - halted_at) / 1000))

    def _rebalance(self, fault):
        replica = self._routers[fault.targets[0]]
        self._until(replica.has_started, f"router {replica.name} did not start")
        with replica.in_hand:
            replica.stop()
            self.called_off.wait(fault.seconds)
            replica.start()

    def _restart_brokers(self, fault):
        brokers = [self._cluster.brokers[number] for number in fault.targets]
        self._until(self._cluster.is_whole, "Kafka did not recover")
        for broker in brokers:
            (broker.kill if fault.kind == schedule.BROKER_KILL else broker.stop)()
        self.called_off.wait(fault.seconds)
        for broker in brokers:
            broker.start()

    def _break_links(self, fault):
        service, how = _LINK_FAULTS[fault.kind]
        links = [getattr(self._routers[name], service) for name in fault.targets]
        lost_before = sum(link.answers_lost for link in links)
        with ExitStack() as broken:
            for link in links:
                broken.enter_context(getattr(link, how)())
            if how == "losing_answers":
                self._until(
                    lambda: sum(link.answers_lost for link in links) > lost_before,
                    f"no router made a commit ({fault})",
                )
            self.called_off.wait(fault.seconds)

    def _until(self, condition, otherwise):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            if self.called_off.wait(0.05) or time.monotonic() > deadline:
                raise StuckError(otherwise)
        return found


_LINK_FAULTS = {
    schedule.KAFKA_CUT: ("kafka", "cut"),
    schedule.KAFKA_STALL: ("kafka", "stalled"),
    schedule.KAFKA_UNANSWERED: ("kafka", "losing_answers"),
    schedule.DATABASE_CUT: ("database", "cut"),
    schedule.DATABASE_STALL: ("database", "stalled"),
    schedule.DATABASE_UNANSWERED: ("database", "losing_answers"),
}
