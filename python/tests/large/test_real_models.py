"""Published models and torch, which take downloads."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
from huggingface_hub import hf_hub_download

import ireerun

pytestmark = pytest.mark.filterwarnings("default")

MINILM = "Xenova/all-MiniLM-L6-v2"

# It runs apart, so that the warnings and threads of turbine stay out of the tests.
EXPORT = """
import torch
from iree.turbine import aot


class Average(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(4, 4)
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        self.mean.copy_(0.9 * self.mean + 0.1 * self.mix(x))
        return self.mean * 2


model = Average().eval()
inputs = torch.randn(5, 4)
torch.export.save(torch.export.export(model, (inputs[0],)), "average.pt2")
aot.externalize_module_parameters(model.mix)
aot.save_module_parameters("weights.irpa", model.mix)
aot.export(model, inputs[0]).compile("average.vmfb")
torch.save((inputs, torch.stack([model(x) for x in inputs]).detach()), "steps.pt")
"""


def embed(ort, sentences):
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(sentences)
    mask = np.array([sentence.attention_mask for sentence in encoded])
    feed = {"input_ids": np.array([sentence.ids for sentence in encoded]), "attention_mask": mask, "token_type_ids": 0 * mask}
    (tokens,) = ort.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx")).run(None, feed)
    means = (tokens * mask[..., None]).sum(1)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


@pytest.mark.parametrize("sentences", [["A cat sits on the mat.", "Où est la gare ?", ""], ["word " * 100] * 40])
def test_minilm_embeds_as_onnxruntime_does(sentences):
    np.testing.assert_allclose(embed(ireerun, sentences), embed(onnxruntime, sentences), atol=1e-5)


def test_models_from_pytorch_keep_their_state():
    subprocess.run([sys.executable, "-c", EXPORT], check=True)
    inputs, outputs = torch.load("steps.pt")
    for path, parameters in [("average.vmfb", {"model": "weights.irpa"}), ("average.pt2", None)]:
        with ireerun.load(path, parameters=parameters) as model:
            assert model.stateful
            np.testing.assert_allclose([model(x) for x in inputs], outputs, atol=1e-6)
            with model.clone() as clone:
                np.testing.assert_allclose([clone.start(x) for x in inputs][-1].result(), outputs[-1], atol=1e-6)
            model.reset()
            np.testing.assert_allclose(model(inputs[0]), outputs[0], atol=1e-6)


def test_torch_tensors(values):
    grid = torch.arange(6.0).reshape(2, 3)
    lazy = [torch.nn.Parameter(grid) * 2, (grid * 1j).conj()]
    for tensor in [grid, grid.T, grid[0, 1], grid.long(), grid > 2, grid.half(), *lazy]:
        assert torch.equal(torch.from_numpy(values["view"](tensor)), tensor)
    for name in ["bfloat16", "float8_e4m3fn"]:
        for tensor in [grid.T, grid[0, 1]]:
            result = values["view"](tensor.to(getattr(torch, name)).requires_grad_())
            np.testing.assert_array_equal(result, tensor.numpy().astype(getattr(ml_dtypes, name)), strict=True)
    for bad in [grid.to_sparse(), grid.to("meta")]:
        with pytest.raises(ireerun.InvalidArgumentError, match="argument 0 of view"):
            values["view"](bad)
