"""The chart, rendered."""

import json

from tests.packaging.tools import CHART, documents, output, run

KAFKA = {"EXR_BOOTSTRAP_SERVERS": "kafka:9092"}
POSTGRESQL = {"store": {"kind": "postgresql"}, "existingSecret": "secrets"}


def helm(*command, **values):
    values["settings"] = KAFKA | values.get("settings", {})
    return run("helm", *command, CHART, "--values", "-", stdin=json.dumps(values))


class Release:
    def __init__(self, name="pay", /, **values):
        self.text = output(helm("template", name, "--namespace", "ops", **values))
        self.objects = documents(self.text)
        self.deployment = self.one("Deployment")["spec"]
        self.pod = self.deployment["template"]["spec"]
        (self.container,) = self.pod["containers"]
        self.variables = {each["name"]: each.get("value") for each in self.container["env"]}

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    def one(self, kind):
        (only,) = self.all(kind)
        return only

    def mounts(self):
        """Each volume, by its path in the container."""
        volumes = {each["name"]: each for each in self.pod["volumes"]}
        return {each["mountPath"]: volumes[each["name"]] for each in self.container["volumeMounts"]}
