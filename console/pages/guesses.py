"""An AI's guess as something to correct. A correction reaches the workflow in the payload."""

from typing import Any

from router.formats import exact_json
from router.redaction.redaction import HIDDEN


def correctable(shown: dict[str, Any]) -> dict[str, Any]:
    """The members of a case's guess that can be put into its payload."""
    guess, payload = shown.get("ai", {}).get("best_guess"), shown.get("payload")
    if guess is None or not isinstance(payload, dict | None):
        return {}
    members, payload = guess if isinstance(guess, dict) else {"best_guess": guess}, payload or {}
    return {
        name: value
        for name, value in members.items()
        if not (name in payload and shown.get("payload_revision"))  # a person has settled it
        and HIDDEN.encode() not in exact_json.dumps([name, value, payload.get(name)])
    }


def laid_over(payload: Any, guess: dict[str, Any]) -> Any:
    return _merged(payload, guess) if guess else payload


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(over, dict) and isinstance(under, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
