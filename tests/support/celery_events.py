"""Runs tasks on a real Celery worker, and prints each of its events as its transport carries it."""

import json
import socket
from contextlib import suppress

from celery import Celery
from celery.contrib.testing.worker import start_worker
from kombu import Exchange, Queue

app = Celery(broker="memory://", backend="cache+memory://")
app.conf.update(worker_send_task_events=True, broker_transport_options={"polling_interval": 0.02})


@app.task(name="post", autoretry_for=(RuntimeError,), max_retries=1, default_retry_delay=0)
def post():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        try:
            socket.create_connection(closed.getsockname())
        except OSError as error:
            raise RuntimeError("could not post") from error


@app.task(name="price")
def price(order):
    return order["total"]


if __name__ == "__main__":
    with app.connection() as connection:
        channel = connection.default_channel
        Queue("events", Exchange("celeryev", "topic"), "task.#")(channel).declare()
        with start_worker(app, perform_ping_check=False):
            for task in (post.s(), price.s({}), price.s({"total": 1})):
                with suppress(RuntimeError, KeyError):
                    task.delay().get(timeout=60, interval=0.02)
        while channel._size("events"):
            print(json.dumps(channel._get("events")))
