"""KServe's Python model server, on its V1 protocol."""

import asyncio
import logging
from typing import Any

import kserve
import model
import uvloop


class Predictor(kserve.Model):
    def load(self) -> bool:
        self.run = model.load()
        self.ready = True
        return self.ready

    async def predict(self, payload: dict[str, Any], headers: dict[str, str] | None = None) -> dict[str, Any]:
        return {"predictions": self.run(payload["instances"])}


if __name__ == "__main__":
    # With one worker KServe calls asyncio.run() itself, so its --event-loop option does not bring in uvloop.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    asyncio.set_event_loop(asyncio.new_event_loop())
    predictor = Predictor("model")
    predictor.load()
    server = kserve.ModelServer(http_port=model.PORT, workers=1, enable_grpc=False, enable_latency_logging=False)
    for name in ("uvicorn.access", "kserve.trace"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate, logger.disabled = [], False, True
    server.start([predictor])
