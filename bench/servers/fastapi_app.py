"""A hand-written FastAPI app, started by uvicorn's command line."""

from typing import Any

import model
from fastapi import FastAPI
from pydantic import BaseModel


class Question(BaseModel):
    instances: list[str]


class Answer(BaseModel):
    predictions: list[Any]


app = FastAPI()
predict = model.load()


# Async even for DistilBERT: in the thread pool, up to 40 calls would run at once and exceed the thread budget.
@app.post("/predict")
async def answer(question: Question) -> Answer:
    return Answer(predictions=predict(question.instances))
