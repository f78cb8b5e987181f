"""Ray nodes, an MLflow server, and a relay that makes a service fail. All are on loopback."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from pathlib import Path

import httpx
import pytest

from tests.support import background, free_port, wait_for

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
_unshared = subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True, text=True)
needs_private_mounts = pytest.mark.skipif(
    _unshared.returncode != 0,
    reason=f"each node needs a mount namespace, which was refused: {_unshared.stderr.strip()}",
)
RAY_TOKEN = "ray-token-of-the-test-cluster"
RAY_ENVIRONMENT = {
    "RAY_AUTH_TOKEN": RAY_TOKEN,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
    "GLOO_SOCKET_IFNAME": "lo",
}
STORE_BYTES = 300_000_000
WORKER_NODE = """
import threading
from ray._private.node import Node
from ray._private.parameter import RayParams
node = Node(RayParams(**{}), head=False, spawn_reaper=False)
print("Ray runtime started")
threading.Event().wait()
"""


def answers(url):
    try:
        return httpx.get(url, trust_env=False).status_code < 500
    except httpx.TransportError:
        return False


@contextlib.contextmanager
def mlflow_server(folder, artifacts):
    """Yields its URL. Artifacts go through it to the location `artifacts`."""
    url = f"http://127.0.0.1:{free_port()}"
    options = ["--host", "127.0.0.1", "--port", url.rpartition(":")[2], "--workers", 1]
    stores = ["--backend-store-uri", f"sqlite:///{folder}/server.db", "--artifacts-destination", artifacts]
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SERVER_ALLOWED_HOSTS": "127.0.0.1:*",
    }
    with background([sys.executable, "-m", "mlflow", "server", *options, *stores], folder / "mlflow.log", environment):
        wait_for(lambda: answers(f"{url}/health"), 300, interval=0.5)
        yield url


class RayCluster(contextlib.ExitStack):
    """With `private`, each node's home, temporary files and Ray session are on a file system that it alone sees."""

    def __init__(self, logs, environment, private):
        super().__init__()
        self._logs, self._private, self._nodes = logs, private, 0
        # Ray's sockets need a short path.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="node", ignore_cleanup_errors=True)))
        homes = dict.fromkeys(["HOME", "TMPDIR", "PANOWORLD_CACHE"], str(self.folder))
        programs = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self._environment = environment | RAY_ENVIRONMENT | homes | programs
        self.address, self.dashboard = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"

    def start_head(self, cpus, dashboard):
        ports = {"port": self.address, "dashboard-port": self.dashboard, "dashboard-agent-listen-port": free_port()}
        start = ["ray", "start", "--head", "--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"]
        start += [f"--{name}={str(at).rpartition(':')[2]}" for name, at in ports.items()]
        start += ["--min-worker-port=0", "--max-worker-port=0", f"--temp-dir={self.folder}/ray"]
        sizes = [f"--num-cpus={cpus}", f"--object-store-memory={STORE_BYTES}"]
        return self._start([*start, *sizes, f"--include-dashboard={dashboard}"])

    def add_node(self, cpus):
        """As ray.cluster_utils does it, since `ray start --address` wants an address other than loopback."""
        ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": free_port()}
        values = {
            "gcs_address": self.address,
            "node_ip_address": "127.0.0.1",
            "temp_dir": f"{self.folder}/ray",
            **ports,
        }
        values |= {"num_cpus": cpus, "object_store_memory": STORE_BYTES}
        return self._start([sys.executable, "-c", WORKER_NODE.format(values)])

    def _start(self, start):
        self._nodes += 1
        # Without this file Ray asks cloud metadata addresses where it is.
        script = ['cd "$HOME"', "echo {} > ray_bootstrap_config.yaml", f"exec {shlex.join(start)}"]
        if self._private:
            # torch looks up the name of each peer's address, and must find it without a name server.
            names = f"127.0.0.1 localhost {socket.gethostname()}\\n::ffff:127.0.0.1 localhost\\n"
            hosts = [f'printf "{names}" > "$HOME/hosts"', 'mount --bind "$HOME/hosts" /etc/hosts']
            script = ['mount -t tmpfs none "$HOME"', *hosts, *script]
        command, log = (
            [*PRIVATE_MOUNTS * self._private, "sh", "-ec", "\n".join(script)],
            self._logs / f"node{self._nodes}.log",
        )
        node = self.enter_context(background(command, log, self._environment | {"PYTHONUNBUFFERED": "1"}))
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 300)
        assert node.poll() is None, log.read_text()
        return node


class Relay:
    """Passes connections on to a server, unless it is `away`."""

    def __init__(self, url):
        self._target = ("127.0.0.1", urllib.parse.urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", free_port()), backlog=256)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.away, self._trap = False, None
        threading.Thread(target=self._accept, daemon=True).start()

    def intercept(self, pattern, action):
        """The next request that matches never arrives, and `action` is called. Returns an event that is then set."""
        self._trap = (re.compile(pattern.encode()), action, threading.Event())
        return self._trap[2]

    def go_away(self, seconds):
        self.away = True
        threading.Timer(seconds, setattr, (self, "away", False)).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target):
        with source, contextlib.suppress(OSError):
            try:
                while (data := source.recv(1 << 16)) and not self.away and not self._springs_trap(data):
                    target.sendall(data)
            finally:
                target.shutdown(socket.SHUT_RDWR)

    def _springs_trap(self, data):
        if not ((trap := self._trap) and trap[0].search(data)):
            return False
        self._trap = None
        trap[1]()
        trap[2].set()
        return True


@contextlib.contextmanager
def small_disk(folder, kilobytes):
    """Yields a prefix for the commands that are to see it at `folder`, and a function that changes its size."""
    script = f"mount -t tmpfs -o size={kilobytes}k none {shlex.quote(str(folder))} && echo ready && exec sleep infinity"
    with background([*PRIVATE_MOUNTS, "sh", "-c", script], f"{folder}.log", stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        inside = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield inside, lambda size: subprocess.run([*inside, "mount", "-o", f"remount,size={size}k", folder], check=True)
