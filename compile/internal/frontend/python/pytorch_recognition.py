"""Finds all that a provider's kernels can run in a functional program. What is left goes to the compiler as it is."""

from torch.export import ExportedProgram
from torch.fx import Graph, Node

import pytorch_attention
import pytorch_graph
import pytorch_norms
import pytorch_products
import pytorch_windows
from pytorch_bounds import operator_name
from pytorch_fusion import CHANNELS, Fuser, Match
from pytorch_graph import Constants
from pytorch_layout import Layout, channels_last
from pytorch_offers import Offers

FINDERS = (pytorch_products.find, pytorch_norms.find, pytorch_attention.find, pytorch_windows.find)


def offer(program: ExportedProgram, offers: Offers) -> None:
    """The graph must be traced again afterwards."""
    graph = program.graph
    if any(operator_name(node).startswith("as_strided") for node in graph.nodes):
        return  # Its result depends on how its operand lies in memory, which a layer may change.
    for node in list(graph.nodes):
        if operator_name(node) == "_assert_tensor_metadata":  # Tracing has checked it, and it would count as a reader.
            graph.erase_node(node)
    graph.eliminate_dead_code()

    matches = _find(graph, Constants(program))
    nodes = {node.name: node for node in graph.nodes}
    layout = Layout()
    for node in nodes.values():
        match = matches.get(node)
        if match is None:
            layout.follow(node)
            continue
        operands = [nodes[name] for name in match.layer.names()]
        shape = node.meta["val"].shape
        if match.axis == CHANNELS:
            twins = [layout.twin(operand, node) for operand in operands]
            layout.replace(node, offers.add(node, match.layer, twins, channels_last(shape)))
        else:
            pytorch_graph.replace(node, offers.add(node, match.layer, operands, shape))
    graph.eliminate_dead_code()


def _find(graph: Graph, constants: Constants) -> dict[Node, Match]:
    """Returns each layer by the last node that it stands for."""
    fuser = Fuser(constants)
    found = [match for node in list(graph.nodes) for find in FINDERS if (match := find(node, constants))]
    return {match.result: match for match in map(fuser.extend, found)}
