"""Install the pinned libraries and servers, and build the clients, outside the source tree."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path.home() / ".cache/exception-router/capture"
PYTHON = CACHE / "python/bin/python"
PROGRAMS = CACHE / "programs/env"
DOTNET = PROGRAMS / "lib/dotnet/dotnet"
PINS = tomllib.loads((HERE / "pins.toml").read_text())


def _pins(kind, separator):
    return " ".join(f"{name}{separator}{version}" for name, version in PINS[kind].items())


def _build(name, script, *sources):
    """Run a shell script in a folder of the cache, unless it and its sources are unchanged."""
    folder, sources = CACHE / name, [HERE / "clients" / source for source in sources]
    stamp, recipe = folder / "recipe", script + "".join(path.read_text() for path in sources)
    if stamp.exists() and stamp.read_text() == recipe:
        return
    print(f"Installing {name}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        shutil.copy(source, folder)
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    stamp.write_text(recipe)


def everything():
    conda = "micromamba create -qy -p ./env --override-channels -c conda-forge"
    _build("programs", f"{conda} {_pins('programs', '=')}")
    _build(
        "python",
        f"'{Path(sys.executable).resolve()}' -m venv .; bin/pip install -q {_pins('python', '==')}",
    )
    _build(
        "node",
        f"npm install --prefix . --no-package-lock --no-audit {_pins('node', '@')}",
        "main.js",
    )
    _build(
        "go", f"echo module app >go.mod; go get {_pins('go', '@')}; go build -mod=mod", "main.go"
    )
    plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
    fetch = f"mvn -q -B {plugin}:copy -DoutputDirectory=lib -Dartifact=$jar"
    pom = "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId>"
    pom += "<artifactId>app</artifactId><version>1</version></project>"
    jars = f"echo '{pom}' >pom.xml; rm -rf lib; for jar in {_pins('java', ':')}; do {fetch}; done"
    _build("java", f"{jars}; javac -g -cp 'lib/*' -d . Main.java", "Main.java")
    quiet = "DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1"
    quiet += " DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false"
    quiet += " DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_CLI_HOME=$PWD"
    build = f"{quiet} '{DOTNET}' build -v q -o out --source . --disable-build-servers"
    _build("dotnet", build, "Program.cs", "app.csproj")
