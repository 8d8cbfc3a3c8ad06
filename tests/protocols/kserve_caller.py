"""Calls a gateway with KServe's client. It runs in that client's own environment."""

import asyncio
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def main(url, token, echo, arrays):
    headers = {"Authorization": f"Bearer {token}"}
    async with InferenceRESTClient(RESTConfig(protocol="v1", timeout=120)) as client:
        assert await client.is_server_live(url)
        assert await client.is_model_ready(url, echo, headers) is True
        assert await client.infer(url, {"instances": [[1, 2]]}, echo, headers) == {"predictions": [[1, 2]]}
        try:
            await client.infer(url, {"instances": [1], "parameters": {"fail": "input"}}, echo, headers)
            raise AssertionError("it did not fail")
        except httpx.HTTPStatusError as error:
            assert str(error).startswith("The model refused the input: ValueError: no good")  # noqa: PT017

    async with InferenceRESTClient(RESTConfig(protocol="v2", timeout=120)) as client:
        assert await client.is_server_live(url)
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, arrays, headers)
        for is_binary in (True, False):
            tensor = InferInput("x", [2, 2], "FP32")
            tensor.set_data_from_numpy(np.float32([[1, 2], [3, 4]]), is_binary)
            request = InferRequest(arrays, [tensor], parameters={"binary_data_output": is_binary})
            answer = await client.infer(url, request, arrays, dict(headers))
            assert answer.outputs[0].as_numpy().tolist() == [[2, 4], [6, 8]]


asyncio.run(main(*sys.argv[1:]))
