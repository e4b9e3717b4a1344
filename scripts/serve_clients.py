"""Check a running `ireerun serve` with the unmodified clients of Triton and KServe.

    python scripts/serve_clients.py triton|kserve HTTP_ADDRESS GRPC_ADDRESS MINILM_FOLDER

The server has minilm and tally, and double4, bf16_npy and lookup_far from testdata/cases. scripts/serve-suite runs this.
The two clients define the same protobuf names, so one process can import only one.
"""

import asyncio
import importlib
import sys
import urllib.request
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tritonclient.http
from numpy.typing import NDArray
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

Arrays = dict[str, NDArray[Any]]

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.1], np.float32)
CRASHING: Arrays = {"input0": np.arange(5, dtype=np.int32), "input1": np.array([1, 1 << 40], np.int64)}


class Minilm:
    """The model's inputs, under the names that its metadata gives, and onnxruntime's result."""

    def __init__(self, folder: Path, http: str) -> None:
        metadata = tritonclient.http.InferenceServerClient(http).get_model_metadata("minilm")
        self.inputs = {tensor["name"]: np.load(folder / f"input_{i}.npy") for i, tensor in enumerate(metadata["inputs"])}
        self.output = metadata["outputs"][0]["name"]
        self.expected = np.load(folder / "output_0.npy")
        assert metadata["outputs"][0]["shape"] == list(self.expected.shape), metadata

    def check(self, client: str, got: NDArray[Any]) -> None:
        np.testing.assert_allclose(got, self.expected, atol=1e-3, strict=True)
        print(f"ok: {client}; the largest difference is {np.abs(got - self.expected).max():.1e}")


def triton_inputs(api: Any, arrays: Arrays, **how: bool) -> list[Any]:
    return [
        api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, **how)
        for name, array in arrays.items()
    ]


def check_triton(api: Any, address: str, minilm: Minilm) -> None:
    client = api.InferenceServerClient(address)
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("minilm", "1")
    assert "binary_tensor_data" in str(client.get_server_metadata())
    assert "iree_vmfb" in str(client.get_model_metadata("minilm"))
    compression = "request_compression_algorithm" if api is tritonclient.http else "compression_algorithm"
    for algorithm in None, "gzip", "deflate":
        result = client.infer("minilm", triton_inputs(api, minilm.inputs), timeout=30_000_000, **{compression: algorithm})
        minilm.check(f"{api.__name__}, compression {algorithm}", result.as_numpy(minilm.output))

    halves = np.array([1, 2, 3, 4], ml_dtypes.bfloat16)
    result = client.infer("bf16_npy", triton_inputs(api, {"input0": halves}))
    assert result.as_numpy("output0").tolist() == [2, 4, 6, 8]
    for model, arrays, cause in (
        ("lookup_far", CRASHING, "SIGSEGV"),
        ("double4", {"input0": SPECIAL[:3]}, "takes FP32 [4]"),
        ("double4", {"input0": np.zeros(17 << 20, np.float32)}, "max_request_size"),
    ):
        try:
            client.infer(model, triton_inputs(api, arrays))
        except InferenceServerException as error:
            assert cause in error.message(), error
        else:
            raise AssertionError(f"{model} did not fail")


def check_triton_extensions(api: Any, address: str) -> None:
    client = api.InferenceServerClient(address)
    assert "TYPE_FP32" in str(client.get_model_config("double4"))
    assert "compute_infer" in str(client.get_inference_statistics("minilm", "1"))
    assert "READY" in str(client.get_model_repository_index())
    assert not client.is_model_ready("minilm", "2")
    table = triton_inputs(api, {"input0": np.arange(5, dtype=np.int32), "input1": np.array([1, 3], np.int64)})
    for step, total in enumerate([103, 106, 109]):
        for sequence in 7, "7":
            result = client.infer("tally", table, sequence_id=sequence, sequence_start=step == 0, sequence_end=step == 2)
            assert result.as_numpy("output0").tolist() == [total]
    print(f"ok: {api.__name__}, Triton's extensions")


def check_triton_json(address: str, minilm: Minilm) -> None:
    api = tritonclient.http

    def infer(model: str, arrays: Arrays, output: str) -> Any:
        wanted = [api.InferRequestedOutput(output, binary_data=False)]
        result = api.InferenceServerClient(address).infer(model, triton_inputs(api, arrays, binary_data=False), outputs=wanted)
        return result.as_numpy(output)

    minilm.check("tritonclient.http, JSON", infer("minilm", minilm.inputs, minilm.output))
    np.testing.assert_array_equal(infer("double4", {"input0": SPECIAL}, "output0"), 2 * SPECIAL)


def kserve_request(kserve: Any, model: str, arrays: Arrays, binary: bool, **parameters: bool) -> Any:
    inputs = [kserve.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)) for name, array in arrays.items()]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array, binary_data=binary)
    return kserve.InferRequest(model, inputs, request_id="42", parameters=parameters)


async def check_kserve(kserve: Any, http: str, grpc: str, minilm: Minilm) -> None:
    url = f"http://{http}"
    async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")) as rest, kserve.InferenceGRPCClient(grpc) as rpc:
        assert await rest.is_server_live(url) and await rest.is_server_ready(url) and await rest.is_model_ready(url, "minilm")
        assert await rpc.is_server_live() and await rpc.is_server_ready() and await rpc.is_model_ready("minilm")
        for binary in False, True:
            request = kserve_request(kserve, "minilm", minilm.inputs, binary, binary_data_output=binary)
            response = await rest.infer(url, request, "minilm")
            minilm.check(f"kserve REST, binary {binary}", response.outputs[0].as_numpy())
            assert response.id == "42"
            response = await rpc.infer(kserve_request(kserve, "minilm", minilm.inputs, binary))
            minilm.check(f"kserve gRPC, binary {binary}", response.outputs[0].as_numpy())
        response = await rest.infer(url, kserve_request(kserve, "double4", {"input0": SPECIAL}, binary=True), "double4")
        np.testing.assert_array_equal(response.outputs[0].as_numpy(), 2 * SPECIAL)


def check_metrics(http: str) -> None:
    with urllib.request.urlopen(f"http://{http}/metrics") as page:
        families = {family.name: family for family in text_string_to_metric_families(page.read().decode())}
    assert all(family.type in ("counter", "gauge", "histogram") and family.samples for family in families.values()), families
    assert sum(sample.value for sample in families["ireerun_requests"].samples if sample.labels["outcome"] == "crashed") == 2
    print(f"ok: Prometheus's parser reads {len(families)} metrics")


def main() -> None:
    client, http, grpc, folder = sys.argv[1:]
    minilm = Minilm(Path(folder), http)
    if client == "kserve":
        asyncio.run(check_kserve(importlib.import_module("kserve"), http, grpc, minilm))
        return
    for api, address in (tritonclient.http, http), (importlib.import_module("tritonclient.grpc"), grpc):
        check_triton(api, address, minilm)
        check_triton_extensions(api, address)
    check_triton_json(http, minilm)
    check_metrics(http)


if __name__ == "__main__":
    main()
