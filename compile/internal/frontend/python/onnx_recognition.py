"""Finds all that a provider's kernels can run. What is left goes to the compiler as it is."""

import onnx_fusion
import onnx_layout
from onnx_attention import Attentions
from onnx_builder import rewrite
from onnx_copies import Copies
from onnx_links import simplify
from onnx_norms import Norms
from onnx_offers import Offers
from onnx_products import Products
from onnx_quantized import Quantized
from onnx_sizes import Sizes
from onnx_windows import Windows


def offer(sizes: Sizes) -> Offers:
    """Returns the offers, which are to be written once the other rules have run."""
    graph = sizes.graph
    offers = Offers(graph)

    def settle() -> None:
        sizes.update()
        simplify(graph)

    settle()
    quantized = Quantized(graph)
    settle()
    onnx_layout.use_channels_last(graph, Windows(offers, sizes, quantized).convert)
    settle()
    attentions = Attentions(offers, sizes)
    rewrite(graph, attentions.convert)
    attentions.hand_over_weights()
    settle()
    rewrite(graph, Norms(offers).convert)
    settle()
    rewrite(graph, Products(offers, quantized).convert)
    settle()
    onnx_fusion.fuse(offers)
    rewrite(graph, Copies(offers, sizes).convert)
    return offers
