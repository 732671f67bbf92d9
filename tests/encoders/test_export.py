import numpy as np
import torch

from histofuse.encoders.devices import Hardware
from histofuse.encoders.network import Architecture
from histofuse.encoders.pytorch.backbones import build_backbone
from histofuse.encoders.pytorch.cutting import CutNetwork
from histofuse.encoders.pytorch.export import export
from histofuse.encoders.runners import Runner


def test_one_trace_serves_any_weights_and_names_no_source_file(empty_cache, monkeypatch):
    architecture = Architecture("histofuse", "multi-cnn", 16, {"branches": 2}, outputs=2)
    zeros, other = (CutNetwork(architecture, build_backbone(architecture), ["logits"]) for _ in range(2))
    for weights in zeros.parameters():  # an exporter that saw these would merge or drop them
        torch.nn.init.zeros_(weights)
    export(zeros)
    monkeypatch.delattr(torch.onnx, "export")
    network, pixels = export(other), np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), dtype=np.uint8)
    expected = other(torch.from_numpy(pixels))[0].detach()
    np.testing.assert_allclose(Runner(network, Hardware())(pixels)[0], expected, atol=1e-5)
    assert b".py" not in network.graph
