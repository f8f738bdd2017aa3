"""The queries of the alert rules and the dashboard, and the names in each."""

import json
import re
from dataclasses import dataclass

from ruamel.yaml import YAML

from tests.support.processes import ROOT

RULE_FILE = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())

_GROUPING = re.compile(r"\b(?:by|on|without|ignoring) \(([^)]*)\)")
# Any word that is not a keyword or a function is a metric, so a misspelt prefix is still one.
_SELECTOR = re.compile(r"\b(?!(?:and|or|unless)\b)([a-z_]\w*)\b(?! *\()(\{[^}]*\})?")


def read_yaml(path):
    return YAML(typ="safe").load(path)


RULES = [rule for group in read_yaml(RULE_FILE)["groups"] for rule in group["rules"]]
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]


@dataclass(frozen=True)
class Query:
    title: str
    text: str
    labels_shown: frozenset  # in a legend or an annotation

    @property
    def selectors(self):
        """As [(metric, matchers in their braces)]."""
        return _SELECTOR.findall(_GROUPING.sub("", re.sub(r"\[[^\]]*\]", "", self.text)))

    @property
    def metrics(self):
        return {metric for metric, _ in self.selectors}

    @property
    def labels(self):
        grouped = re.findall(r"\w+", " ".join(_GROUPING.findall(self.text)))
        return {*grouped, *re.findall(r'(\w+)(?:=~?|!~|!=)"', self.text), *self.labels_shown}


def of_rules():
    return [
        Query(
            rule["alert"],
            rule["expr"],
            frozenset(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])),
        )
        for rule in RULES
    ]


def filled(text, job, namespace):
    """As Grafana sends it."""
    variables = {"job": job, "namespace": namespace, "__rate_interval": "5m"}
    return re.sub(r"\$(\w+)", lambda found: variables[found[1]], text)


def of_dashboard(job, namespace):
    return [
        Query(
            panel["title"],
            filled(target["expr"], job, namespace),
            frozenset(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])),
        )
        for panel in PANELS
        for target in panel["targets"]
    ]
