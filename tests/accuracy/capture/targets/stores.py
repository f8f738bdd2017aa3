"""Real Redis and MongoDB servers."""

import socket
import time
from pathlib import Path

import pymongo
from install import PROGRAMS
from targets.programs import eventually, free_port, launch
from targets.sockets import refused, relay

_MONGO = free_port()


def start_mongo(stack):
    Path("mongo").mkdir()
    options = f"--dbpath mongo --port {_MONGO} --bind_ip 127.0.0.1 --nounixsocket --replSet shop"
    launch(stack, PROGRAMS / "bin/mongod", options)
    with pymongo.MongoClient("127.0.0.1", _MONGO, directConnection=True) as client:
        members = [{"_id": 0, "host": f"127.0.0.1:{_MONGO}"}]
        client.admin.command("replSetInitiate", {"_id": "shop", "members": members})
        eventually(lambda: client.admin.command("hello")["isWritablePrimary"])
        client.shop.create_collection("typed", validator={"$jsonSchema": {"required": ["total"]}})
        client.shop.orders.create_index("number", unique=True)
        client.shop.orders.insert_one({"_id": 1, "number": "ORD-1"})


def mongo(stack, _, fault=None):
    return relay(stack, _MONGO, fault) if fault else _MONGO


def redis(stack, _, state=None):
    """A new server each time, since some states cannot be undone."""
    port = free_port()
    options = {
        "password": "--requirepass changed",
        "unreplicated": "--min-replicas-to-write 1",
        "orphaned": f"--replicaof 127.0.0.1 {refused(stack, _)} --replica-serve-stale-data no",
        "loading": "--enable-debug-command yes --key-load-delay 50000 --rdbcompression no"
        " --loading-process-events-interval-bytes 1024",
        "busy": "--busy-reply-threshold 10",
        "full": "--maxclients 1",
    }.get(state, "")
    launch(
        stack,
        PROGRAMS / "bin/redis-server",
        f"--bind 127.0.0.1 --port {port} --dbfilename {port}.rdb {options}",
    )
    rival = stack.enter_context(eventually(lambda: socket.create_connection(("127.0.0.1", port))))
    commands = {
        "busy": b'EVAL "while true do end" 0',
        "loading": b"DEBUG POPULATE 500 k 2000\r\nDEBUG RELOAD",
    }
    if state in commands:
        rival.sendall(commands[state] + b"\r\n")
        time.sleep(0.5)
    return relay(stack, port, state) if state in ("cut", "mute") else port


TARGETS = {"mongo": mongo, "redis": redis}
