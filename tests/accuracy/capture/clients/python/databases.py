"""Calls to databases."""

import sqlite3
from contextlib import closing

import asyncpg
import psycopg
import psycopg2
import pymongo
import pymysql
import redis
import sqlalchemy


def _url(job, scheme="postgresql"):
    return f"{scheme}://app:secret@127.0.0.1:{job.port}/shop"


def _execute(connection, job):
    with closing(connection):
        for statement in job.steps:
            connection.cursor().execute(statement)


def call_psycopg(job):
    _execute(psycopg.connect(_url(job), autocommit=True), job)


def call_psycopg2(job):
    connection = psycopg2.connect(_url(job), connect_timeout=int(job.timeout) + 1)
    connection.autocommit = True
    _execute(connection, job)


async def call_asyncpg(job):
    connection = await asyncpg.connect(_url(job), ssl=False)
    try:
        for statement in job.steps:
            await connection.execute(statement)
    finally:
        connection.terminate()


def call_sqlalchemy(job, scheme="postgresql+psycopg2"):
    engine = sqlalchemy.create_engine(_url(job, scheme), poolclass=sqlalchemy.NullPool)
    with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in job.steps:
            connection.execute(sqlalchemy.text(statement))


def call_sqlalchemy_mysql(job):
    call_sqlalchemy(job, "mysql+pymysql")


def call_pymysql(job):
    login = {"host": "127.0.0.1", "user": "app", "password": "secret", "database": "shop"}
    limits = {"connect_timeout": job.timeout, "read_timeout": job.timeout}
    _execute(pymysql.connect(port=job.port, autocommit=True, **login, **limits), job)


def call_sqlite(job):
    _execute(sqlite3.connect(":memory:"), job)


def call_redis(job):
    limits = {"socket_timeout": job.timeout, "socket_connect_timeout": job.timeout}
    with redis.Redis("127.0.0.1", job.port, retry=None, **limits) as client:
        for command in job.steps:
            client.execute_command(*command.split())


def call_pymongo(job):
    limits = {"socketTimeoutMS": job.timeout * 1000, "serverSelectionTimeoutMS": 1500}
    with pymongo.MongoClient(
        "127.0.0.1", job.port, directConnection=True, retryWrites=False, **limits
    ) as client:
        exec(compile(job.argument, "/app/orders.py", "exec"), {"client": client, "db": client.shop})
