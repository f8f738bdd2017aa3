"""`make test-install`. It downloads every dependency again, so `make test` leaves it out."""

import json
import subprocess
import sys

import pytest

from tests.support.rig import ROOT, clean_environment


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_route_work_outside_the_checkout(source, tmp_path):
    def run(*command, stdin=None):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=clean_environment(),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "uv", "build", "--out-dir", tmp_path / "dist", ROOT)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "env")
    run(tmp_path / "env/bin/pip", "install", wanted)

    command = tmp_path / "env/bin/exception-router"
    routed = run(
        command, "route", "-", "--json", stdin='{"workflow": "w", "error": {"status": 429}}'
    )
    assert json.loads(routed)["route"] == "retry-with-delay"
    assert "8 routed, 1 outcome, 1 duplicate, 1 unreadable" in run(command, "demo")
