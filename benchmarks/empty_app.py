"""The least that a FastAPI service can do, for `benchmarks.load` to compare with."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/health/ready")
@app.post("/empty")
async def empty() -> dict:
    return {}
