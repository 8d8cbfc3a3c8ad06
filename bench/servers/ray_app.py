"""Ray Serve on a cluster of one node, with one replica or scaling from none."""

import os
import signal
import sys
from typing import Any

import model
import ray
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

FROM_ZERO = {
    "min_replicas": 0,
    "initial_replicas": 1,
    "max_replicas": 1,
    "upscale_delay_s": 0,
    "downscale_delay_s": 1,
    "metrics_interval_s": 0.1,
    "look_back_period_s": 0.5,
}


class Plain:
    def __init__(self) -> None:
        self.run = model.load()

    async def __call__(self, request: Request) -> JSONResponse:
        body = await request.json()
        return JSONResponse({"predictions": self.run(body["instances"])})


class Batched(Plain):
    @serve.batch(max_batch_size=model.BATCH, batch_wait_timeout_s=model.BATCH_WAIT_MS / 1000)
    async def answer(self, bodies: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return model.answer_together(self.run, bodies)

    async def __call__(self, request: Request) -> JSONResponse:
        return JSONResponse(await self.answer(await request.json()))


def main() -> None:
    ray.init(address="local", include_dashboard=False, log_to_driver=False, object_store_memory=100 * 2**20)
    quiet = {"enable_access_log": False, "log_level": "WARNING"}
    serve.start(http_options={"port": model.PORT}, logging_config=quiet)
    scaling = {"autoscaling_config": FROM_ZERO} if "BENCH_FROM_ZERO" in os.environ else {"num_replicas": 1}
    deployment = serve.deployment(
        Batched if model.BATCH > 1 else Plain,
        name="Model",
        # The default of 5 would leave most of the connections waiting in the router.
        max_ongoing_requests=128,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config=quiet,
        **scaling,
    )
    serve.run(deployment.bind())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.pause()


if __name__ == "__main__":
    main()
