"""A server whose pool has a real engine, and what tests ask of the two."""

import json
from pathlib import Path

from stoker.host.containers.ledger import Ledger
from tests.harness import wait_for
from tests.server.stack import Stack

APP = Path(__file__).parent / "app"


class EngineStack(Stack):
    def __init__(self, folder, engine):
        super().__init__(folder)
        self.engine = engine
        self.pool = {"container_engine": engine.address}

    def write(self, **endpoints):
        document = {"pools": {"local": self.pool}, "endpoints": endpoints}
        (self.project / "stoker.yaml").write_text(json.dumps(document, indent=1))

    def close(self):
        try:
            super().close()
        finally:  # a server leaves its containers for the next
            for container in self.containers():
                self.engine.run("kill", container, check=False)
            for container in 2 * self.containers():  # Podman keeps one whose network another shares
                self.engine.run("rm", "--force", container, check=False)

    @property
    def owner(self):
        return Ledger(self.home / "containers").owner

    def containers(self):
        listed = self.engine.run("ps", "--all", f"--filter=label=stoker.home={self.owner}", "--format={{.Names}}")
        return sorted(listed.split())

    def held_images(self):
        repository = f"localhost/stoker-{self.owner}:"
        # Podman's listing fails if an image goes meanwhile.
        listed = wait_for(lambda: self.engine.run("images", "--format={{.Repository}}:{{.Tag}}", check=False))
        return {tag for tag in listed.split() if tag.startswith(repository)}

    def ask(self, name, path="/", content=None):
        url = f"{self.gateway}/endpoints/{name}{path}"
        response = self.http.get(url) if content is None else self.http.post(url, content=content)
        assert response.status_code == 200, (response.text, self.terminal)
        return response.json()

    def sh(self, name, line):
        return self.ask(name, "/sh", line)

    def logs(self, name):
        return self.client.logs(name, lines=1000).lines

    def until_logged(self, name, line):
        wait_for(lambda: line in self.logs(name))

    def until_event(self, name, text):
        wait_for(lambda: text in self.run("events", name))

    def derive(self, base, *lines, tag=None):
        """Builds an image on the engine, and does not push it."""
        tag, folder = tag or self.engine.new_name(), self.folder / "derived"
        folder.mkdir(exist_ok=True)
        (folder / "Dockerfile").write_text("\n".join([f"FROM {base}", *lines]))
        self.engine.run("build", "--tag", tag, folder)
        return tag

    def publish(self, base, *lines, tag=None):
        """Leaves the image in the registry alone."""
        made = self.derive(base, *lines)
        self.engine.run("push", made, *([tag] if tag and self.engine.name == "podman" else []))
        if tag and self.engine.name == "docker":
            self.engine.run("tag", made, tag)
            self.engine.run("push", tag)
            self.engine.run("rmi", tag)
        self.engine.run("rmi", made)
        return tag or made
