"""mosec, with a single stage of one worker."""

from typing import Any

import model
import mosec


class Inference(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self.run = model.load()

    def forward(self, data: Any) -> Any:
        if model.BATCH > 1:
            return model.answer_together(self.run, data)
        return {"predictions": self.run(data["instances"])}


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(Inference, num=1, max_batch_size=model.BATCH, max_wait_time=model.BATCH_WAIT_MS)
    server.run()
