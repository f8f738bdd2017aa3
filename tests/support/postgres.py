"""A throwaway PostgreSQL server."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from console.local.programs import Package, dying_with_us, free_ports, require
from tests.support.waiting import wait_until

_PACKAGE = Package("PostgreSQL", "postgresql", "postgresql-server", "postgresql@17")
_FOLDERS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")


def _find_initdb():
    installed = [found for pattern in _FOLDERS for found in Path("/").glob(f"{pattern}/initdb")]
    return shutil.which("initdb") or (installed and str(max(installed))) or None


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        (self._port,) = free_ports(1)
        self._how = {"cwd": folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if os.geteuid() == 0:
            # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--auth=trust", "--username=test", "--encoding=UTF8", "--no-locale", "--no-sync"]
        made = subprocess.run(
            [programs / "initdb", *options, "data"], stdout=subprocess.PIPE, text=True, **self._how
        )
        assert made.returncode == 0, made.stdout
        rules = "host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(rules)

    def start(self):
        options = f"-D data -p {self._port} -h 127.0.0.1 --unix_socket_directories= --fsync=off"
        command = [str(self._programs / "postgres"), *options.split()]
        log = self._folder / "postgres.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(dying_with_us(command), stdout=output, **self._how)
        wait_until(self._answers, explain=log.read_text)

    def halt(self):
        """As in a crash: no goodbye to clients, and recovery at the next start."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def new_user(self, password, owns=None):
        """Unlike the usual one's, its password is checked. `owns` is a database's URL."""
        name = f"user_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE USER {name} PASSWORD '{password}'")
            if owns:
                connection.execute(f"ALTER DATABASE {owns.rpartition('/')[2]} OWNER TO {name}")
        return name

    def _url(self, database):
        return f"postgresql://test:hunter2@127.0.0.1:{self._port}/{database}"

    def _answers(self):
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def local_postgres(say):
    programs = Path(require(_PACKAGE, _find_initdb, say)).resolve().parent
    say("Starting PostgreSQL")
    # Root's own temporary folder may be closed to the user that the server runs as.
    with tempfile.TemporaryDirectory(prefix="exception-router-pg-", dir="/tmp") as folder:
        server = Postgres(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.halt()
