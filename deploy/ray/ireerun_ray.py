"""Scale `ireerun serve` with Ray Serve: each replica starts a server, and passes REST requests on to it.

    serve run --app-dir deploy/ray ireerun_ray:build model=minilm=/models/minilm

Every node needs ireerun on PATH, the model at that path, and a kernel with Landlock.
"""

import subprocess
import sys
from typing import Any

import aiohttp
from ray import cloudpickle, serve
from starlette.requests import Request
from starlette.responses import Response

# The headers that are part of the protocol.
HEADERS = ("content-type", "content-encoding", "inference-header-content-length", "retry-after")


class Replica:
    def __init__(self, model: str) -> None:
        # The server ends with this process, even if Ray kills that.
        command = ["setpriv", "--pdeathsig=TERM", "ireerun", "serve", f"--model={model}", "--http=127.0.0.1:0", "--grpc="]
        command += ["--sandbox", "--zero_memory"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.session = aiohttp.ClientSession(f"http://{self.expect('http:')}")
        self.expect("ready:")

    def expect(self, label: str) -> str:
        assert self.server.stdout
        line: str = self.server.stdout.readline()
        if not line.startswith(label):
            raise RuntimeError(f"ireerun serve ended with status {self.server.wait()}; the replica's log says why")
        return line.removeprefix(label).strip()

    async def __call__(self, request: Request) -> Response:
        headers = {name: request.headers[name] for name in HEADERS if name in request.headers}
        async with self.session.request(request.method, request.url.path, data=request.stream(), headers=headers) as reply:
            headers = {name: reply.headers[name] for name in HEADERS if name in reply.headers}
            headers["replica"] = serve.get_replica_context().replica_id.unique_id
            return Response(await reply.read(), reply.status, headers)

    async def check_health(self) -> None:
        """Ray replaces a replica that fails this. It asks for liveness, since ireerun restarts its drivers itself."""
        async with self.session.get("/v2/health/live") as reply:
            reply.raise_for_status()

    async def __del__(self) -> None:
        await self.session.close()
        self.server.terminate()
        self.server.wait()


def build(args: dict[str, str]) -> Any:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # So that the nodes need no copy of this file.
    return serve.deployment(Replica, name="ireerun", num_replicas=2, max_ongoing_requests=16).bind(args["model"])
