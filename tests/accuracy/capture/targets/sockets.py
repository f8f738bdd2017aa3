"""Faults below the protocol. A target takes (stack, argument, *words) and returns its port."""

import select
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime
from socketserver import ThreadingTCPServer, UDPServer

import trustme

heard = threading.Event()  # Set once a server has taken a whole request.
_AUTHORITY = trustme.CA()


def _run(stack, server):
    server.daemon_threads = True
    threading.Thread(target=stack.enter_context(server).serve_forever, args=[0.01]).start()
    stack.callback(server.shutdown)
    return server.server_address[1]


def serve(stack, talk):
    def handle(connection, *_):
        with suppress(OSError):
            talk(connection)

    return _run(stack, ThreadingTCPServer(("127.0.0.1", 0), handle))


def drain(connection):
    while connection.recv(65536):
        pass


def refused(stack, _):
    unopened = stack.enter_context(socket.socket())
    unopened.bind(("127.0.0.1", 0))
    return unopened.getsockname()[1]


def backlog(stack, _):
    """The listen queue is full, so a connection attempt gets no answer."""
    address = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0)).getsockname()
    stack.enter_context(socket.create_connection(address))
    return address[1]


def silent(stack, _):
    """Accepts, but never answers the handshake."""
    return serve(stack, drain)


def plaintext(stack, _):
    """Answers a TLS handshake in plain HTTP."""
    reply = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"
    return serve(stack, lambda peer: (peer.recv(65536), peer.sendall(reply), drain(peer)))


def tls(stack, _, flaw):
    """The certificate is `expired`, `misnamed` or `untrusted`. Clients trust ca.pem."""
    _AUTHORITY.cert_pem.write_to_path("ca.pem")
    issuer = trustme.CA() if flaw == "untrusted" else _AUTHORITY
    name = "billing.example" if flaw == "misnamed" else "127.0.0.1"
    end = datetime(2021, 1, 1, tzinfo=UTC) if flaw == "expired" else None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert(name, not_after=end).configure_cert(context)
    return serve(stack, lambda peer: drain(context.wrap_socket(peer, server_side=True)))


def relay(stack, port, fault):
    """Passes on the write of ORD-9001, drops its reply, then hangs up (`cut`) or not (`mute`)."""

    def talk(client):
        with socket.create_connection(("127.0.0.1", port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return None
                (server if source is client else client).sendall(data)
                if source is client and b"ORD-9001" in data:
                    heard.set()
                    server.recv(65536)
                    return drain(client) if fault == "mute" else None

    return serve(stack, talk)


def dns(stack, _, fault):
    """A resolver that answers SERVFAIL, or nothing (`mute`)."""

    def handle(request, address, _):
        query, listener = request
        if fault != "mute":
            listener.sendto(query[:2] + b"\x81\x82" + query[4:], address)

    return _run(stack, UDPServer(("127.0.0.1", 0), handle))


TARGETS = {each.__name__: each for each in (refused, backlog, silent, plaintext, tls, dns)}
TARGETS["none"] = refused
