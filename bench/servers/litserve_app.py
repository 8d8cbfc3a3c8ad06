"""LitServe, with one API process and one inference worker."""

import os
from typing import Any

import litserve
import model


class Plain(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.run = model.load()

    def predict(self, body: Any) -> Any:
        return {"predictions": self.run(body["instances"])}


class Batched(Plain):
    def predict(self, bodies: Any) -> Any:
        return model.answer_together(self.run, bodies)


class Async(Plain):
    async def predict(self, body: Any) -> Any:
        return {"predictions": self.run(body["instances"])}


def choose_api() -> litserve.LitAPI:
    if model.BATCH > 1:
        return Batched(max_batch_size=model.BATCH, batch_timeout=model.BATCH_WAIT_MS / 1000)
    return Async(enable_async=True) if "BENCH_ASYNC" in os.environ else Plain()


if __name__ == "__main__":
    server = litserve.LitServer(
        choose_api(),
        accelerator="cpu",
        devices=1,
        workers_per_device=1,
        timeout=False,
        fast_queue="BENCH_FAST_QUEUE" in os.environ,
    )
    server.run(host="127.0.0.1", port=model.PORT, log_level="warning", generate_client_file=False, access_log=False)
