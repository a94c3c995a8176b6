"""Asks a model of `weight` and `maker` through KServe's client, and prints what it heard."""

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput


def request(model, *, binary):
    weight, maker = InferInput("weight", [2], "FP64"), InferInput("maker", [2], "BYTES")
    weight.set_data_from_numpy(np.array([2500, np.nan]), binary_data=binary)
    maker.set_data_from_numpy(np.array(["asia", "größe"], dtype=object), binary_data=binary)
    outputs = [RequestedOutput(name, {"binary_data": True}) for name in ("predict", "predict_proba")]
    return InferRequest(
        model, [weight, maker], request_id="mine", request_outputs=outputs if binary else None
    )


async def ask(address, model):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        heard = {
            "live": await client.is_server_live(address),
            "ready": await client.is_server_ready(address),
            "models": [await client.is_model_ready(address, name) for name in (model, "nowhere")],
        }
        for form in ("json", "binary"):
            reply = await client.infer(address, request(model, binary=form == "binary"), model_name=model)
            heard[form] = {"id": reply.id} | {each.name: each.as_numpy().tolist() for each in reply.outputs}
        try:
            await client.infer(address, request(model, binary=False), model_name="nowhere")
        except httpx.HTTPStatusError as error:
            heard["error"] = str(error)
    return heard


if __name__ == "__main__":
    print(json.dumps(asyncio.run(ask(*sys.argv[1:]))))
