"""The headers that each framework adds to a record that it sets aside."""

LISTENER = "org.springframework.kafka.listener.ListenerExecutionFailedException"
REFUSED = "java.net.ConnectException"
TRACE = (
    f"{LISTENER}: Listener failed\n\tat org.example.A.b(A.java:1)\n"
    "Caused by: org.example.LedgerException: could not post\n\tat org.example.C.d(C.java:2)\n"
    f"Caused by: {REFUSED}: Connection refused\n\t... 12 more\n"
)


def spring(prefix="kafka_dlt-", topic="orders", group="billing", offset=42, stack=TRACE):
    return [
        (f"{prefix}original-topic", topic),
        (f"{prefix}original-partition", (3).to_bytes(4)),
        (f"{prefix}original-offset", offset.to_bytes(8)),
        ("kafka_dlt-original-consumer-group", group),
        (f"{prefix}exception-fqcn", LISTENER),
        (f"{prefix}exception-cause-fqcn", REFUSED),
        (f"{prefix}exception-message", "Listener failed; Connection refused"),
        (f"{prefix}exception-stacktrace", stack),
    ]


def _text(prefix, topic, **values):
    values |= {"topic": topic, "partition": "3", "offset": "42"}
    return [(prefix + name, value) for name, value in values.items()]


def connect(topic="orders"):
    names = {"connector.name": "billing", "stage": "TASK_PUT", "class.name": "org.example.Sink"}
    error = {"exception.class.name": REFUSED, "exception.message": None}
    return _text("__connect.errors.", topic, **names, **error)


def streams(topic="orders"):
    return _text("__streams.errors.", topic, exception=LISTENER, message="x", stacktrace=TRACE)


def smallrye(prefix="dead-letter-", topic="orders"):
    error = {"exception-class-name": "org.example.LedgerException", "reason": "could not post"}
    cause = {"cause-class-name": REFUSED, "cause": "Connection refused"}
    return _text(prefix, topic, **error, **cause)
