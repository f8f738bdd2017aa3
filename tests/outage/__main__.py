"""`make outage`: simulates the long outage, prints its figures, and fails on a shortfall."""

import argparse
import json
import sys
import tempfile

from tests.outage.simulation import Outage, Plan
from tests.support.store import Store

parser = argparse.ArgumentParser(prog="make outage")
parser.add_argument("--failures", type=int, default=200_000)
parser.add_argument("--minutes", type=int, default=45)
parser.add_argument("--rate", type=int, default=200, help="retries a second")
parser.add_argument("--waves", type=int, default=2700, help="1 sends every failure at the start")
plan = Plan(**vars(parser.parse_args()))

with tempfile.TemporaryDirectory() as folder:
    outage = Outage(Store(f"sqlite:///{folder}/store.db"), plan).run()
    print(plan, json.dumps(outage.figures(), indent=2))
    if shortfalls := outage.shortfalls():
        sys.exit(f"It is not so that: {'; '.join(shortfalls)}")
