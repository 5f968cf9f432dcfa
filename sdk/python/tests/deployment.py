"""Real daemons, in a temporary home."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

HERE = Path(__file__).parent


def eventually(probe):
    until = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < until, "gave up waiting"
        time.sleep(0.02)
    return found


class Deployment:
    def __init__(self, directory):
        self.directory, self.home = directory, directory / "home"
        self.command = [os.environ["INTERLOCK_BINARY"], "--home", self.home]

    @property
    def address(self):
        return yaml.safe_load((self.home / "config/interlock.yaml").read_text())["observer"]["http"]

    def cli(self, *arguments):
        ran = subprocess.run([*self.command, "--json", *arguments], capture_output=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0, ran
        return json.loads(ran.stdout)

    def request(self):
        """Waits for the one open request, and returns its action."""
        (request,) = eventually(lambda: [r for r in self.cli("pending")["requests"] if r["state"] == "pending"])
        return request["action"]

    def approve(self, action=None):
        self.cli("approve", action or self.request(), "--yes")

    def reject(self, action=None):
        self.cli("reject", action or self.request(), "--reason", "Wrong order", "--yes")

    def start(self):
        self.up = subprocess.Popen([*self.command, "up"], stdout=subprocess.PIPE, text=True)
        assert any("ready" in line for line in self.up.stdout)

    def stop(self):
        self.up.terminate()
        self.up.communicate()


@contextmanager
def running(provider, constitution=None):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # Under root, the daemons have users of their own.
        directory.chmod(0o755)
        rules, tools = directory / "constitution.yaml", directory / "tools.yaml"
        rules.write_text(constitution or (HERE / "constitution.yaml").read_text())
        tools.write_text((HERE / "tools.yaml").read_text().replace("PROVIDER", f"http://{provider.address}"))
        deployment = Deployment(directory)
        deployment.cli("init", "--constitution", rules, "--tools", tools, "--agent", "007")
        try:
            deployment.start()
            yield deployment
        finally:
            deployment.stop()
