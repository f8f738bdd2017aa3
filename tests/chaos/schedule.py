"""Which faults strike, in what order and for how long. It all follows from the seed."""

from random import Random
from typing import NamedTuple

ROUTERS = ("a", "b", "c")
UNNAMED = "c"  # it has no EXR_INSTANCE, so its group rebalances whenever it leaves or joins

KILL, FREEZE, REBALANCE = "router killed", "router frozen", "rebalance"
BROKER_KILL, BROKER_RESTART, DATABASE_CRASH = "broker killed", "broker restarted", "database crash"
KAFKA_CUT, DATABASE_CUT = "Kafka cut off", "database cut off"
KAFKA_STALL, DATABASE_STALL = "Kafka stalled", "database stalled"
KAFKA_UNANSWERED, DATABASE_UNANSWERED = "Kafka commit unanswered", "database commit unanswered"

_OF_ROUTERS = (KILL, FREEZE, REBALANCE)
_OF_SERVERS = (BROKER_KILL, BROKER_RESTART, DATABASE_CRASH)
_OF_KAFKA_LINKS = (KAFKA_CUT, KAFKA_STALL, KAFKA_UNANSWERED)
_OF_DATABASE_LINKS = (DATABASE_CUT, DATABASE_STALL, DATABASE_UNANSWERED)
_FAMILIES = (_OF_ROUTERS, _OF_SERVERS, _OF_KAFKA_LINKS, _OF_DATABASE_LINKS)
KINDS = tuple(kind for family in _FAMILIES for kind in family)

# The steps at which a router can be caught.
CLAIMED, SENT, COMMITTED = "batch claimed", "batch sent", "batch committed"
STORING = "input written but not committed"
PUBLISHING = (CLAIMED, SENT, COMMITTED)

_PAST_THE_LEASE, _PAST_THE_SESSION = 6, 12  # seconds


class Fault(NamedTuple):
    kind: str
    after: float  # seconds into its episode
    seconds: float
    targets: tuple = ()  # routers' names or brokers' numbers
    step: str | None = None  # in place of a target: whichever router comes to this step

    def __str__(self):
        whom = f"at '{self.step}'" if self.step else ",".join(map(str, self.targets))
        return f"{self.kind} {whom}".strip()


def episodes(seed, faults):
    """Lists of faults that overlap: at least that many faults, and every kind among them."""
    random = Random(f"{seed}/faults")
    # This is what fencing is for. It comes alone, so that no other fault stops the thawed
    # publisher before the fence has to.
    planned = [[Fault(FREEZE, 0, _PAST_THE_LEASE, step=CLAIMED)]]
    for kinds in zip(*(random.sample(each, len(each)) for each in _FAMILIES), strict=True):
        planned.append([_draw(random, kind, harsh=False) for kind in kinds])
    while sum(map(len, planned)) < faults:
        first = random.choices(_OF_ROUTERS, [3, 3, 1])
        others = [random.choice(family) for family in _FAMILIES[1:]]
        kinds = first + random.sample(others, random.choice([0, 1, 2, 3]))
        planned.append([_draw(random, kind, harsh=True) for kind in kinds])
    return planned


def _draw(random, kind, *, harsh):
    """Harsh faults last longer, and may take the whole cluster."""
    after, seconds = random.uniform(0.3, 3), random.uniform(1, 15 if harsh else 4)
    if kind == REBALANCE:
        return Fault(kind, 0, seconds / 2, (UNNAMED,))
    if kind in _OF_ROUTERS:
        usual = [SENT] if kind == KILL else [COMMITTED, STORING]
        step = random.choice([*PUBLISHING, STORING, None] if harsh else usual)
        if kind == FREEZE:
            seconds = random.uniform(_PAST_THE_SESSION, 25) if harsh else _PAST_THE_SESSION
        return Fault(kind, 0, seconds, () if step else (random.choice(ROUTERS),), step)
    if kind in (BROKER_KILL, BROKER_RESTART):
        count = random.choice([1, 1, 2, 3]) if harsh and kind == BROKER_KILL else 1
        return Fault(kind, after, seconds / 2, tuple(sorted(random.sample(range(3), count))))
    if kind == DATABASE_CRASH:
        return Fault(kind, after, seconds / 2)
    if kind in (KAFKA_UNANSWERED, DATABASE_UNANSWERED):
        return Fault(kind, 0, seconds / 3, ROUTERS)
    return Fault(kind, after, seconds, tuple(sorted(random.sample(ROUTERS, random.randint(1, 3)))))
