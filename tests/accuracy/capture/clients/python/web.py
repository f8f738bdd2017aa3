"""Calls over HTTP, SMTP and gRPC."""

import smtplib
import ssl
import urllib.request

import aiohttp
import grpc
import httpx
import requests


def _trust(job):
    return ssl.create_default_context(cafile="ca.pem" if "ca" in job.steps else None)


def call_requests(job):
    verify = "ca.pem" if "ca" in job.steps else True
    requests.post(
        f"{job.url}/v2/shipments", json={}, timeout=job.timeout, verify=verify
    ).raise_for_status()


def call_httpx(job):
    with httpx.Client(timeout=job.timeout, verify=_trust(job), follow_redirects=True) as client:
        client.post(f"{job.url}/v2/shipments", json={}).raise_for_status()


async def call_aiohttp(job):
    timeout = aiohttp.ClientTimeout(sock_connect=job.timeout, sock_read=job.timeout)
    async with aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as client:
        response = await client.post(f"{job.url}/v2/shipments", json={}, ssl=_trust(job))
        await response.read()


def call_urllib(job):
    urllib.request.urlopen(
        f"{job.url}/v2/shipments", b"{}", job.timeout, context=_trust(job)
    ).read()


def call_smtplib(job):
    client = smtplib.SMTP("127.0.0.1", job.port, "app.example", job.timeout)
    client.login("app", "secret")
    client.sendmail("shop@app.example", "kim@mail.example", "Your receipt")


def call_grpc(job):
    with grpc.insecure_channel(f"ipv4:127.0.0.1:{job.port}") as channel:
        channel.unary_unary("/shop.Orders/Create")(b"", timeout=job.timeout)
