"""Real PostgreSQL and MySQL servers, and the states a client can find them in.

`locked`: a rival holds row 2 of stock. Once the client waits for it, the rival may ask for row 1
(`deadlock`), commit (`overtaken`) or end the client's connection (`terminated`).
`full`: no connection slots. `rotated`: the password has changed. `cut`, `mute`: see the relay.
"""

import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psycopg
import pymysql
from install import PROGRAMS
from targets.programs import eventually, free_port, launch
from targets.sockets import relay

_POSTGRES, _MYSQL = free_port(), free_port()
_HOLD = "UPDATE stock SET quantity = quantity + 1 WHERE id > 1"
_RIVAL = {"deadlock": "UPDATE stock SET quantity = 9 WHERE id = 1", "overtaken": "COMMIT"}
_WAITERS = "FROM pg_locks WHERE NOT granted"


def _postgres():
    return psycopg.connect(f"postgresql://admin:secret@127.0.0.1:{_POSTGRES}/shop", autocommit=True)


def _mysql():
    flags = pymysql.constants.CLIENT.MULTI_STATEMENTS
    return pymysql.connect(
        unix_socket="mysql/socket", user="root", client_flag=flags, autocommit=True
    )


def _schema(name):
    return Path(__file__).with_name(f"{name}.sql").read_text()


def start_postgres(stack):
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    how = {"cwd": "postgres"}
    Path("postgres").mkdir()
    Path("postgres/password").write_text("secret")
    if os.geteuid() == 0:  # The server refuses to run as root.
        shutil.chown("postgres", "nobody")
        how |= {"user": "nobody", "umask": 0o077}
    options = "-A scram-sha-256 -U admin --pwfile=password -E UTF8 --no-locale --no-sync data"
    launch(stack, initdb, options, **how).wait()
    options = f"-D data -p {_POSTGRES} -h 127.0.0.1 -N 15 -F --unix_socket_directories="
    program = Path(initdb).resolve().with_name("postgres")
    launch(stack, program, options, lambda server: server.send_signal(signal.SIGQUIT), **how)
    url = f"postgresql://admin:secret@127.0.0.1:{_POSTGRES}/postgres"
    with eventually(lambda: psycopg.connect(url, autocommit=True)) as connection:
        connection.execute("CREATE DATABASE shop")
    with _postgres() as connection:
        connection.execute(_schema("postgres"))


def start_mysql(stack):
    program, options = PROGRAMS / "bin/mysqld", f"--no-defaults --datadir={Path.cwd()}/mysql"
    options += " --user=root" if os.geteuid() == 0 else ""
    subprocess.run(
        [program, *options.split(), "--initialize-insecure"], capture_output=True, check=True
    )
    options += f" --port={_MYSQL} --bind-address=127.0.0.1 --socket=socket --mysqlx=OFF"
    launch(stack, program, f"{options} --skip-name-resolve --tls-version= --skip-log-bin")
    with eventually(_mysql) as connection, connection.cursor() as cursor:
        cursor.execute(_schema("mysql"))


def _once_waited_for(stack, waiters, act):
    rival = threading.Thread(target=lambda: (eventually(waiters), act()))
    rival.start()
    stack.callback(rival.join)


def postgres(stack, _, state=None):
    if state in ("cut", "mute"):
        return relay(stack, _POSTGRES, state)
    run = stack.enter_context(_postgres()).execute
    if state == "rotated":
        run("ALTER ROLE app PASSWORD 'changed'")
        stack.callback(run, "ALTER ROLE app PASSWORD 'secret'")
    elif state == "full":
        with suppress(psycopg.OperationalError):
            while True:
                stack.enter_context(_postgres())
    elif state:
        run(f"BEGIN; SET deadlock_timeout = '1min'; {_HOLD}")
        if move := (_RIVAL | {"terminated": f"SELECT pg_terminate_backend(pid) {_WAITERS}"}).get(
            state
        ):
            _once_waited_for(stack, lambda: run(f"SELECT 1 {_WAITERS}").rowcount, lambda: run(move))
    return _POSTGRES


def mysql(stack, _, state=None):
    if state in ("cut", "mute"):
        return relay(stack, _MYSQL, state)
    run = stack.enter_context(_mysql()).cursor().execute
    if state == "rotated":
        run("ALTER USER app IDENTIFIED BY 'changed'")
        stack.callback(run, "ALTER USER app IDENTIFIED BY 'secret'")
    elif state == "full":
        run("SET GLOBAL max_connections = 1")
        stack.callback(run, "SET GLOBAL max_connections = 100")
    elif state:
        run(f"USE shop; BEGIN; {_HOLD}")
        stack.callback(run, "ROLLBACK")
        if state in _RIVAL:
            waiters = "SELECT 1 FROM performance_schema.data_lock_waits"
            _once_waited_for(stack, lambda: run(waiters), lambda: run(_RIVAL[state]))
    return _MYSQL


TARGETS = {"postgres": postgres, "mysql": mysql}
