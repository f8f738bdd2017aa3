"""HTTP, SMTP and gRPC servers that give the reply a scenario asks for."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from http.client import parse_headers, responses

import grpc
from targets.sockets import drain, heard, serve


def _read_request(connection):
    with connection.makefile("rb") as stream:
        stream.readline()
        headers = parse_headers(stream)
        if headers["Expect"]:
            connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        stream.read(int(headers["Content-Length"] or 0))
    heard.set()


def http(stack, body, status, *headers):
    kind = {"{": "application/json", "[": "application/json", "<": "application/xml"}
    head = [f"HTTP/1.1 {status} {responses.get(int(status), 'Unknown')}", "Connection: close"]
    head += [f"Content-Type: {kind.get(body[:1], 'text/plain')}", *headers]
    reply = "\r\n".join([*head, f"Content-Length: {len(body.encode())}", "", body]).encode()
    return serve(stack, lambda peer: (_read_request(peer), peer.sendall(reply)))


def broken(stack, _, fault):
    """Reads the request. Then: `close`, `reset`, `hang`, or half a reply and `short` or `stall`."""

    def talk(connection):
        _read_request(connection)
        if fault in ("short", "stall"):
            connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"id":')
        if fault in ("hang", "stall"):
            drain(connection)
        if fault == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()

    return serve(stack, talk)


def smtp(stack, reply, step):
    """Gives the reply at one step: HELLO, a command, or BODY. With no reply, hangs up there."""
    usual = {"HELLO": "220 mail.example", "EHLO": "250-mail.example\r\n250 AUTH PLAIN"}
    usual |= {"AUTH": "235 OK", "DATA": "354 Go ahead"}

    def talk(connection):
        stream, now = connection.makefile("rb"), "HELLO"
        while now and (answer := reply if now == step else usual.get(now, "250 OK")):
            connection.sendall(f"{answer}\r\n".encode())
            if now == "DATA" and b".\r\n" in stream:
                heard.set()
                now = "BODY"
            else:
                now = stream.readline()[:4].decode().upper()

    return serve(stack, talk)


def rpc(stack, details, code):
    def answer(_, context):
        heard.set()
        context.abort(grpc.StatusCode[code], details)

    methods = {"Create": grpc.unary_unary_rpc_method_handler(answer)}
    handler = grpc.method_handlers_generic_handler("shop.Orders", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    stack.callback(lambda: server.stop(0).wait())
    return port


TARGETS = {each.__name__: each for each in (http, broken, smtp, rpc)}
