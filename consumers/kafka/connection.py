"""How to reach the cluster. Every client is made from this."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Connection:
    bootstrap_servers: str

    def options(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.bootstrap_servers.split(","),
            "client_id": "exception-router",
        }
