"""What people are shown of a case. Secrets are built in parts, so that no scanner trips on them."""

import json
import time
from base64 import b64encode
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.formats import exact_json
from router.formats.exact_json import Number
from router.redaction.redaction import HIDDEN, Redaction, mistakes
from router.redaction.restoring import restore
from router.text import brief, cut
from schemas.limits import MAX_DEPTH
from schemas.packet import Packet
from schemas.policy import Redact

IBAN = "DE89370400440532013000"
WORD = "hun" + "ter2x"
RANDOM = "q7Zr" + "X2mK9vLp" * 4
JWT = "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiIxMjMifQ." + RANDOM
PEM = "-----BEGIN RSA PRIV" + f"ATE KEY-----\n{RANDOM}\n{RANDOM}\n"
NOW = "2025-01-01T00:00:00Z"
HEAD = {
    **dict.fromkeys(("message_id", "case_id", "policy_version", "fingerprint"), "0123456789"),
    "version": 1,
    "route": "business-review",
    "class": "business",
    "severity": "high",
    "category": "other",
    "rule": "event:class",
    "owner": "business",
    "actions": [],
    "maybe_applied": False,
    "held": False,
    "attempt": 1,
    "max_attempts": 3,
    "first_failed_at": NOW,
    "workflow": "billing",
    "source": {"topic": "failures", "partition": 0, "offset": 12345},
}
FULL = {
    "step": "post",
    "item_id": "INV-1",
    "occurred_at": NOW,
    "error": {"message": "no", "status": 500, "retryable": True, "cause": {"retry_after": 3}},
    "evidence": [{"label": "total", "actual": 5}],
    "ai": {"confidence": Number("0.5"), "alternatives": ["a"]},
    "completed_steps": ["read"],
    "side_effects": [{"ref": "r1"}],
    "undo": [{"step": "read", "effects": [{"ref": "r1"}]}],
    "context": {"a": 1},
    "payload": {"b": 2},
}


def redaction(*fields, **rest):
    written = Redact(fields=list(fields), **rest)
    assert mistakes(written) == []
    return Redaction(written)


def packet(**members):
    return exact_json.dumps(HEAD | {"reason": "It failed.", "recommendation": "Look."} | members)


def seen(hiding, for_people=True, **members):
    clean = hiding.packet(packet(**members), for_people=for_people)
    assert hiding.packet(clean, for_people=for_people) is clean
    Packet.model_validate(json.loads(clean))
    return exact_json.loads(clean)


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("Authorization: Bearer {} was refused", RANDOM),
        ("Authorization: Token {}", WORD),
        ("sent bearer {}.", RANDOM),
        ("map[Authorization:[Basic {}]]", b64encode(f"ann:{WORD}".encode()).decode()),
        ("postgres://ann:{}@db:5432/erp", "p@ss" + WORD),
        ("redis://:{}@cache", WORD),
        ("amqp://ann:{}@mq/", "a/b" + WORD),
        ("ann:{}@tcp(db:3306)/erp", WORD),
        ("Server=db;Uid=ann;Pwd={};Encrypt=yes", WORD),
        ("Pwd={{{}}};Encrypt=yes", "a;b" + WORD),
        ("host=db password={} user=ann", "sword" + "fish"),
        ("GET /a?api_key={}&page=2", WORD),
        ("connect(password='{}', user='ann')", "two words"),
        ("api_key: {}, retrying", WORD),
        ("password: {}", "sword" + "fish"),
        ("token: {} has expired", RANDOM),
        ("AccessToken: {}", RANDOM),
        ('{{"client_secret": "{}", "scope": "all"}}', 'a \\" b'),
        ('body "{{\\"password\\":\\"{}\\"}}"', WORD),
        ("{{'X-Api-Key': '{}'}}", WORD),
        ("invalid token: password: {}", WORD),
        ("<wsse:Password>{}</wsse:Password>", WORD),
        ("Cookie: {}\nHost: erp", f"session={WORD}; theme=dark"),
        ("rejected {}.", JWT),
        ("bad key {} here", PEM + "-----END RSA PRIV" + "ATE KEY-----"),
        ("bad key {}", PEM),
        ("line\n{} is unknown", "AK" + "IA" + "ABCD2345" * 2),
        ("\x1b{}", "gh" + "p_" + RANDOM),
        ("as {}", "xo" + "xb-1234-" + RANDOM),
        ("key {}", "sk" + "_live_" + RANDOM),
        ("Incorrect key: {}.", "sk" + "-proj-" + RANDOM),
        ("?key={}", "AI" + "za" + RANDOM),
        ("https://b.example/a?X-Amz-Signature={}&x=1", "0a1b2c3d" * 8),
        ("https://b.example/a?sv=1&sig={}", RANDOM + "%3D"),
        ("password={}", "abc(" + RANDOM),
        ("sent Bearer {}", RANDOM + "=="),
        ("token: {}", "https://a.example/" + "a" * 200),
        ("\ud800 é password={} \udfff", "é\ud800" + WORD),
    ],
)
def test_a_well_known_secret_is_hidden_and_the_text_around_it_kept(around, secret):
    shown = seen(redaction(), context={"said": around.format(secret)})
    assert shown["context"]["said"] == around.format(HIDDEN)


@pytest.mark.parametrize(
    "text",
    [
        'password authentication failed for user "x"',
        "invalid token",
        "Bearer token expired",
        "token: expired",
        "Access denied for user 'ann'@'db' (using password: YES)",
        "invalid password: must be longer",
        "Unexpected token: 'identifier'",
        "ExpiredToken: The security token included in the request is expired",
        "failed to refresh token: AccessDeniedException",
        "get token: oauth2: cannot fetch token: 401 Unauthorized",
        "failed to fetch token: https://auth.example/v2/token",
        'WWW-Authenticate: Bearer error="invalid_token", Basic realm="erp"',
        "WWW-Authenticate: Bearer error=invalid_token",
        '  File "erp.py", line 4\n    token = fetch_token(user)\n',
        'connect(password=os.environ["DB"], api_key=self.api_key)',
        "const token = await client.signIn()",
        "Basic authentication is required",
        "Authorization: Bearer header is missing",
        "card authorization: declined",
        "max_tokens=4096 next_page_token=abc123def token_type=bearer",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-a1B2c3",
        'failed to get secret: secrets "db" not found',
        "UPDATE users SET password = $1 WHERE token = ?",
        '{"password": ["is too short"], "token": null}',
        "PWD=/srv/app",
        "http://erp:8080/users/ann@example.com",
        "expected a -----BEGIN PRIV" + "ATE KEY----- header",
        "task-0123456789abcdefghijklmnop failed",
    ],
)
def test_prose_about_secrets_is_kept(text):
    sent = packet(error={"message": text})
    assert redaction().packet(sent, for_people=True) is sent


def test_no_known_error_is_taken_for_a_secret():
    screen = redaction().screen()
    files = (Path(__file__).parents[1] / "knowledge" / "examples").glob("*.jsonl")
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    assert len(lines) > 500
    assert [line for line in lines if screen.event(line) is not line] == []


def test_an_ordinary_packet_is_not_parsed(monkeypatch):
    monkeypatch.delattr(exact_json, "loads")
    sent = packet(**FULL, reason="password authentication failed: invalid token")
    assert redaction().packet(sent, for_people=True) is sent


def test_secrets_are_not_sought_in_the_payload_or_in_identities():
    sent = packet(payload={"password": WORD, "jwt": JWT}, item_id=JWT, idempotency_key=JWT)
    assert redaction().packet(sent, for_people=True) is sent


def test_secrets_can_be_turned_off():
    sent = packet(error={"message": JWT})
    assert redaction(secrets=False).packet(sent, for_people=True) is sent


def test_a_value_under_a_secrets_name_is_hidden_there_and_where_it_is_quoted():
    context = {"headers": {"Authorization": WORD}, "has_password": True, "token": None}
    shown = seen(redaction(), context=context, reason=f"Tried {WORD}.")
    assert shown["context"] == context | {"headers": {"Authorization": HIDDEN}}
    assert shown["reason"] == f"Tried {HIDDEN}."


def test_a_worker_gets_all_but_the_explanation_whole():
    kept = {
        "payload": {"iban": IBAN, "total": Number("1.10"), "odd": "\ud800"},
        "context": {"iban": IBAN, "password": WORD},
        "item_id": IBAN,
    }
    sent = packet(error={"message": f"{IBAN} and {JWT}"}, reason=f"Bad {IBAN}", **kept)
    assert redaction("iban").packet(sent, for_people=False) == packet(
        error={"message": f"{HIDDEN} and {HIDDEN}"}, reason=f"Bad {HIDDEN}", **kept
    )


@pytest.mark.parametrize(
    ("field", "payload", "shown"),
    [
        ("payload.a.n", {"a": {"n": 1}, "n": 2}, {"a": {"n": HIDDEN}, "n": 2}),
        ("payload.a.n", {"a": [{"n": 1}, [{"n": 2}]]}, {"a": [{"n": HIDDEN}, [{"n": HIDDEN}]]}),
        ("payload.a.1", {"a": [1, 2]}, {"a": [1, HIDDEN]}),
        ("payload.*.n", {"a": {"n": 1}, "n": 2}, {"a": {"n": HIDDEN}, "n": 2}),
        ("payload.*.n", [{"n": 1}], [{"n": HIDDEN}]),
        ("payload.a.n", {"a.n": 1}, {"a.n": HIDDEN}),
        ("payload.a.n", {"a": '{"n": 1}'}, {"a": f'{{"n":"{HIDDEN}"}}'}),
        ("iban", [{"a": {"IBAN": {"b": 1}}}], [{"a": {"IBAN": HIDDEN}}]),
        ("payload", {"a": 1}, HIDDEN),
        ("context.a", {"a": 1}, {"a": 1}),
    ],
)
def test_a_field_is_a_path_or_a_name_at_any_depth(field, payload, shown):
    assert seen(redaction(field), payload=payload)["payload"] == shown
    assert redaction(field).screen().payload(payload) == shown


@pytest.mark.parametrize(
    "field",
    [
        *FULL,
        *HEAD,
        *("*.*", "*.*.*", "status", "retryable", "retry_after", "cause", "effects"),
        *("ai.confidence", "ai.alternatives", "evidence.0", "reason"),
    ],
)
def test_whatever_is_hidden_a_packet_stays_valid_and_keeps_the_routers_members(field):
    assert seen(redaction(field), **FULL).items() >= HEAD.items()


def test_a_packet_stays_valid_under_a_pattern_that_matches_everything():
    assert seen(redaction(patterns=[".+"]), **FULL).items() >= HEAD.items()


def test_a_field_of_a_side_effect_is_hidden_in_what_to_undo():
    assert seen(redaction("side_effects.ref"), **FULL)["undo"][0]["effects"] == [{"ref": HIDDEN}]


def test_a_hidden_value_is_hidden_where_it_recurs():
    shown = seen(
        redaction("iban", "pin", "count"),
        payload={"iban": IBAN, "pin": 4821, "count": 1, "again": 4821, "by": {IBAN: 1}},
        evidence=[{"actual": IBAN.lower()}],
        reason=f"1 of 148210 failed for {IBAN}, with 4821.",
    )
    assert shown["reason"] == f"1 of 148210 failed for {HIDDEN}, with {HIDDEN}."
    assert shown["evidence"] == [{"actual": HIDDEN}]
    assert (shown["payload"]["again"], shown["payload"]["by"]) == (HIDDEN, {HIDDEN: 1})


def test_thousands_of_hidden_values_are_each_found():
    values = [f"{number:04}-x" for number in range(2000)]
    screen = redaction("iban").screen({"payload": [{"iban": each} for each in values]})
    assert screen.text(" ".join(values)).split() == [HIDDEN] * 2000


@pytest.mark.parametrize("padding", [0, 100, 170, 190])
def test_a_quotation_that_was_cut_or_put_on_one_line_is_hidden(padding):
    address = "\n  ".join(f"Flat {number}, Elm\tRoad" for number in range(30))
    screen = redaction("address").screen({"payload": {"address": address}})
    assert screen.text(brief("x" * padding + address)) == "x" * padding + f"{HIDDEN}..."


@pytest.mark.parametrize("word", ["word", "слово"])
def test_both_ends_of_a_value_are_hidden_wherever_its_middle_was_cut(word):
    letter = " ".join(f"{word}{number}" for number in range(200))
    screen = redaction("letter").screen({"payload": {"letter": letter}})
    for limit in range(60, 400):
        assert screen.text(cut(letter, limit)).split("\n")[::2] == [HIDDEN, HIDDEN]


@pytest.mark.parametrize("text", [f"postgres://ann:{RANDOM}@db", "card 4111 1111 1111 1111"])
def test_a_match_is_hidden_in_a_reason_that_cut_it_short(text):
    hiding = redaction(patterns=[r"\d{4}(?: \d{4}){3}"])
    shown = seen(hiding, error={"message": text}, reason=brief(text, 23))
    assert shown["reason"] in (f"postgres://ann:{HIDDEN}...", f"card {HIDDEN}...")


def test_a_match_that_splits_a_character_takes_all_of_it():
    assert redaction(patterns=[r"x\C", r"\Cy"]).screen().text("a xé éy") == f"a {HIDDEN} {HIDDEN}"


def test_a_pattern_hides_its_match_or_its_first_group():
    hiding = redaction(patterns=[r"\d{16}", r"ssn (\d+)", "[a-z]{8}"])
    shown = seen(hiding, payload={"a": "ssn 12 \ud800 abcdefgh", "b": 4111111111111111})
    assert shown["payload"] == {"a": f"ssn {HIDDEN} \ud800 {HIDDEN}", "b": HIDDEN}


@pytest.mark.parametrize(
    ("hiding", "hidden"),
    [
        (redaction("iban"), True),
        (redaction("payload.a"), True),
        (redaction(patterns=["zzz"]), True),
        (redaction("context.email"), False),
        (redaction(), False),
    ],
)
def test_a_base64_payload_is_hidden_whole_if_anything_could_be_in_it(hiding, hidden):
    shown = seen(hiding, payload="AAEC", payload_encoding="base64")
    assert (shown["payload"] == HIDDEN, "payload_encoding" not in shown) == (hidden, hidden)
    assert seen(hiding, False, payload="AAEC", payload_encoding="base64")["payload"] == "AAEC"


def test_an_event_with_nothing_to_hide_is_the_same_bytes():
    screen = redaction("iban").screen()
    native = json.dumps({"workflow": "a", "error": "b", "payload": {"password": WORD}}).encode()
    for raw in (native, b'{ "a" : 1.10 }', b"not JSON", b"", b"\x00\xff"):
        assert (redaction().screen() if b"\xff" in raw else screen).event(raw) is raw


@pytest.mark.parametrize(
    "event",
    [
        {"detail": {"input": json.dumps({"card": {"number": IBAN}}), "cause": f"bad {IBAN}"}},
        {"Message": json.dumps({"body": json.dumps({"card": [{"number": IBAN}]})})},
        {"schema": None, "payload": {"workflow": "a", "error": f"password={IBAN}"}},
        {"data_base64": b64encode(IBAN.encode()).decode()},
        {"data": b64encode(json.dumps({"card": {"number": IBAN}}).encode()).decode()},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_event_in_another_format_is_cleaned_at_any_depth(event, encoding):
    screen = redaction("payload.card.number").screen()
    clean = screen.event(json.dumps(event).encode(encoding))
    assert json.loads(clean).keys() == event.keys()
    assert HIDDEN in clean.decode()
    assert IBAN not in clean.decode()
    assert screen.event(clean) is clean


def test_an_event_that_is_not_json_is_cleaned_as_text():
    screen = redaction("iban").screen({"payload": {"iban": IBAN}})
    assert screen.event(f"{IBAN} {JWT}".encode()) == f"{HIDDEN} {HIDDEN}".encode()


def test_a_secret_is_hidden_among_bytes_that_are_not_text():
    raw = b"\xff " + f"{JWT} pwd={WORD}".encode() + b"\xfe \x00"
    assert redaction().screen().event(raw) == b"\xff [redacted] pwd=[redacted] \x00"


@pytest.mark.parametrize("raw", [b"\x00\x01\xff", b'{"iban": "DE8', b"<iban>DE8</iban>"])
def test_an_event_that_cannot_be_inspected_is_withheld(raw):
    assert redaction("iban").screen().event(raw) is None


def test_json_nested_in_strings_past_any_limit_is_hidden():
    value = 1
    for _ in range(8):
        value = json.dumps(json.loads("[" * 120 + json.dumps(value) + "]" * 120))
    assert HIDDEN in redaction("iban").screen().payload(value)


def test_a_field_is_hidden_in_each_line_of_json_in_a_string():
    shown = redaction("pin").screen().payload('{"pin": 1}\n{"pin": 2}')
    assert [json.loads(line) for line in shown.splitlines()] == [{"pin": HIDDEN}] * 2


def test_a_payload_nested_to_the_limit_is_cleaned_and_restored():
    stored, expected = {"iban": IBAN, "odd": "\ud800"}, {"iban": HIDDEN, "odd": "\ud800"}
    for _ in range(MAX_DEPTH - 2):
        stored, expected = {"a": stored}, {"a": expected}
    shown = seen(redaction("iban"), payload=stored)["payload"]
    assert shown == expected
    assert restore(shown | {"b": 1}, stored, shown) == stored | {"b": 1}


def test_numbers_keep_their_spelling_beside_what_is_hidden():
    numbers = [Number(each) for each in ("1.10", "-0", "1e400", "9" * 5000)]
    sent = packet(payload={"iban": IBAN, "n": numbers})
    assert redaction("iban").packet(sent, for_people=True) == packet(
        payload={"iban": HIDDEN, "n": numbers}
    )


@pytest.mark.parametrize("unit", ["token:http://", "token=${", "PWD=/", "pwd=self.a(", "token=x"])
@pytest.mark.parametrize("end", [b"", b"\xff"])
def test_names_inside_one_long_value_do_not_each_read_it_again(unit, end):
    started = time.process_time()
    assert len(redaction().screen().event(unit.encode() * 10_000 + end)) < 30
    assert time.process_time() - started < 3


def test_a_screen_does_not_remember_what_it_is_shown():
    screen = redaction("iban").screen()
    screen.members({"payload": {"iban": IBAN}})
    screen.event(exact_json.dumps({"iban": IBAN}))
    assert screen.text(IBAN) == IBAN


def test_a_value_hidden_in_one_source_is_hidden_in_another():
    screen = redaction("iban").screen({"payload": {"iban": IBAN}}, {"payload": {}})
    assert screen.members({"note": f"Was {IBAN}."}) == {"note": f"Was {HIDDEN}."}


def test_a_packet_without_the_named_fields_is_the_same_bytes():
    sent = packet(**FULL)
    assert redaction("iban", patterns=["zzz"]).packet(sent, for_people=True) is sent


@pytest.mark.parametrize(
    ("section", "entry"),
    [
        *[("patterns", each) for each in ("(", "a*", r"\b", "(?<=a)b")],
        *[("fields", each) for each in ("payload..a", "a.", "lines[0]", "ib*", "*", "card.number")],
    ],
)
def test_a_mistake_is_reported_with_its_place(section, entry):
    (mistake,) = mistakes(Redact(**{section: ["fine", entry]}))
    assert mistake.path == ("redact", section, 1)


STORED = {"iban": IBAN, "total": 1, "memo": f"to {IBAN}", "lines": [{"iban": "X", "n": 1}]}


def corrected(stored=STORED, **changes):
    shown = redaction("iban").screen().payload(stored)
    return restore(shown | changes, stored, shown)


@pytest.mark.parametrize(
    "changes", [{"total": 2}, {"total": True}, {"iban": "NL02"}, {"lines": []}, {"new": {"a": 1}}]
)
def test_a_correction_gets_back_what_it_left_hidden(changes):
    assert json.dumps(corrected(**changes)) == json.dumps(STORED | changes)


def test_a_hidden_key_comes_back():
    stored = {"iban": [IBAN, IBAN[::-1]], IBAN: 1, IBAN[::-1]: 2}
    assert corrected(stored, **{HIDDEN: 3}) == stored | {IBAN: 3}


def test_a_hidden_key_never_takes_the_place_of_another():
    stored = {HIDDEN: 1, f"{HIDDEN} (3)": 2, IBAN: 3, "iban": IBAN}
    assert corrected(stored, new=4) == stored | {"new": 4}


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"lines": [{"iban": HIDDEN, "n": 2}]}, "payload.lines.0.iban"),
        ({"memo": f"from {HIDDEN}"}, "payload.memo"),
        ({"new": {"a": HIDDEN}}, "payload.new.a"),
        ({"total": HIDDEN}, "payload.total"),
    ],
)
def test_a_marker_that_cannot_be_matched_to_its_value_is_refused(changes, path):
    with pytest.raises(ValueError, match=f"^{path} .*real value.*`changes`") as refusal:
        corrected(**changes)
    assert IBAN not in str(refusal.value)


def test_a_marker_of_the_senders_own_is_kept_only_where_nothing_was_changed():
    stored = {"tags": [HIDDEN], "lines": [{"iban": IBAN, "memo": HIDDEN}]}
    assert corrected(stored, total=2) == stored | {"total": 2}
    with pytest.raises(ValueError, match=r"tags\.0"):
        corrected(stored, tags=[HIDDEN, HIDDEN])
    with pytest.raises(ValueError, match=r"lines\.0\.iban"):
        corrected(stored, lines=[{"iban": HIDDEN, "memo": HIDDEN}, {}])


# Nothing that the router writes has these letters, so finding one of them is finding a leak.
private = st.text('ЖЩЮ \n"\\\ud800', min_size=4, max_size=150).map(lambda text: f"Ж{text}Ю")
texts = st.lists(st.sampled_from(["a", " ", '"', "\n", "...", HIDDEN, JWT, "pwd="])).map("".join)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.just(Number("1.10")) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(private, texts, json_values, st.sampled_from(["iban", "payload.lines.iban", "*.*.iban"]))
def test_a_hidden_value_appears_nowhere_and_comes_back_unchanged(value, text, other, field):
    payload = {"lines": [{"iban": value}, other], "memo": text + value, value: other}
    members = {
        "payload": payload,
        "reason": f"For {brief(value)}.",
        "context": {"said": [f"{text} {value} {text}", json.dumps(value), other]},
        "evidence": [{"actual": exact_json.as_text(payload)}],
    }
    before = deepcopy(members)
    screen = redaction(field).screen(members)
    for shown in (seen(redaction(field), **members), screen.members(members)):
        assert not set("ЖЩЮ") & set(exact_json.dumps(shown).decode())
        assert shown["payload"] == screen.payload(payload)
    assert not set("ЖЩЮ") & set(screen.event(exact_json.dumps(members)).decode())
    assert members == before
    assert restore(deepcopy(shown["payload"]), payload, shown["payload"]) == payload
    edited = shown["payload"] | {"new": 1}
    assert restore(edited, payload, shown["payload"]) == payload | {"new": 1}
