"""scikit-learn's pipeline behind FastAPI, as a user would write it: `python served_peer.py FOLDER PORT plain|batched`.

`batched` is what a careful user would add: requests that wait together share one call of the model.
"""

import asyncio
import pickle
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Query(BaseModel):
    texts: list[str]


def main(folder: str, port: str, form: str) -> None:
    app = FastAPI()
    model = pickle.loads(Path(folder, "model.pickle").read_bytes())
    waiting: list[tuple[list[str], asyncio.Future[list[str]]]] = []

    def answer_waiting() -> None:
        labels = iter(model.predict([text for texts, _ in waiting for text in texts]).tolist())
        for texts, future in waiting:
            future.set_result([next(labels) for _ in texts])
        waiting.clear()

    @app.post("/predict")
    async def predict(query: Query) -> dict[str, list[dict[str, str]]]:
        if form == "plain":
            labels = model.predict(query.texts).tolist()
        else:
            loop = asyncio.get_running_loop()
            if not waiting:
                loop.call_soon(answer_waiting)
            future = loop.create_future()
            waiting.append((query.texts, future))
            labels = await future
        return {"predictions": [{"prediction": label} for label in labels]}

    uvicorn.run(app, port=int(port), http="h11", access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
