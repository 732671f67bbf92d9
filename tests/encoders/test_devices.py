"""The logic around a GPU, with stand-ins for PyTorch's device calls. The arithmetic runs on the CPU."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from histofuse.encoders import devices
from histofuse.encoders.devices import Hardware, choose_hardware
from histofuse.encoders.runners import Runner
from histofuse.encoders.store import cut_encoder
from histofuse.errors import OptionError
from histofuse.learning.pytorch.training import Examples, Schedule, train

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 64, 64, 3), dtype=np.uint8)
FULL = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    RuntimeError("MPS backend out of memory (MPS allocated: 8.00 GB)."),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


def tf32_switches():
    return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision


@pytest.fixture
def card(monkeypatch):
    """Notes each copy to a device and each convolution, and fails a convolution of over `room` images."""
    card = SimpleNamespace(room=99, fault=FULL[0], copies=[], passes=[], busy=set(), overlaps=0, pause=0)
    to, convolve = torch.Tensor.to, torch.nn.functional.conv2d

    def occupy():
        card.busy.add(me := threading.get_ident())
        time.sleep(card.pause)
        card.overlaps += len(card.busy) > 1
        card.busy.remove(me)

    def copy(tensor, *given, **named):
        if given and str(given[0]).startswith(("cuda", "mps")):
            occupy()
            card.copies.append((named.get("non_blocking", False), threading.get_ident()))
            given = ("cpu", *given[1:])
        return to(tensor, *given, **named)

    def convolution(images, *given, **named):
        if len(images) > card.room:
            raise card.fault
        occupy()
        card.passes.append((len(images), tf32_switches()))
        return convolve(images, *given, **named)

    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    monkeypatch.setattr(torch.nn.functional, "conv2d", convolution)
    for module in (torch.cuda, torch.mps):
        monkeypatch.setattr(module, "get_rng_state", lambda _: None)
        monkeypatch.setattr(module, "set_rng_state", lambda *_: None)
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    return card


@pytest.fixture(scope="module")
def network(tiny_encoder):
    return cut_encoder(str(tiny_encoder), ["layer1", "layer2"])


def trained(device):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(16, 2))
    random = np.random.default_rng(0)
    rows = random.normal(size=(28, 3, 4, 4)).astype(np.float32)
    examples = Examples(rows, np.arange(28) % 2, random.uniform(1, 2, 28), np.arange(18), np.arange(18, 28))
    history = train(network, network, examples, Schedule(2, 9, "sgd", 0.1), device, None).history
    return np.concatenate([own.detach().numpy().ravel() for own in network.parameters()]), np.array(history)


def test_auto_takes_a_card_only_if_it_can_run(card, caplog):
    assert choose_hardware("auto", "full").device == "cuda"
    card.room, card.fault = 0, RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")
    assert choose_hardware("auto", "full").device == "cpu"
    assert "Using the CPU, since this PyTorch cannot run on the GPU: CUDA error: no kernel image" in caplog.text
    with pytest.raises(OptionError, match=r"no kernel image is available\. Use auto or cpu"):
        choose_hardware("cuda:0", "full")


def test_mps_is_taken_only_by_name(card, monkeypatch):
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert [choose_hardware(device, "full").device for device in ("auto", "mps")] == ["cpu", "mps"]


@pytest.mark.parametrize("device", ["cuda:99", "cuda:x"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(OptionError, match=f"finds no device '{device}'"):
        choose_hardware(device, "full")


@pytest.mark.parametrize(("device", "blocks"), [("cuda", False), ("mps", True)])
def test_only_cuda_is_copied_to_without_blocking_and_only_by_the_calling_thread(
    network, card, device, blocks, empty_cache
):
    for work in (lambda: Runner(network, Hardware(device))(PIXELS), lambda: trained(device)):
        card.copies.clear()
        work()
        assert any(non_blocking for non_blocking, _ in card.copies) != blocks
        assert {thread for _, thread in card.copies} == {threading.get_ident()}


def test_runners_and_training_take_turns_with_tf32_off_and_then_restore_it(network, card, request, empty_cache):
    request.addfinalizer(partial(setattr, torch.backends.cuda.matmul, "fp32_precision", tf32_switches()[1]))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    before, card.pause = tf32_switches(), 0.001
    runners = [Runner(network, Hardware("cuda")) for _ in range(2)]
    with ThreadPoolExecutor(5) as pool:
        results = [*(pool.submit(runner, PIXELS[:2]) for runner in runners * 2), pool.submit(trained, "cuda")]
    assert all(isinstance(result.result()[0], np.ndarray) for result in results)
    assert (card.overlaps, {switches for _, switches in card.passes}) == (0, {("ieee", "ieee")})
    assert (tf32_switches(), torch.backends.cudnn.allow_tf32) == (before, True)


@pytest.mark.parametrize("fault", FULL)
def test_a_batch_is_halved_until_it_fits_and_stays_so(network, card, fault, caplog):
    card.room, card.fault = 2, fault
    runner = Runner(network, Hardware("cuda"))
    for _ in range(2):
        for ours, expected in zip(runner(PIXELS), Runner(network, Hardware())(PIXELS), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert [record.args for record in caplog.records if "out of memory" in record.msg] == [(5,), (3,), (2,)]


def test_training_in_halves_takes_the_same_steps(card, empty_cache):
    expected = trained("cpu")
    card.room, card.passes = 2, []
    for ours, whole in zip(trained("cuda"), expected, strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-5)
    assert max(images for images, _ in card.passes) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [(FULL[0], "too little free memory.*--device cpu"), (RuntimeError("ECC error\nmore"), r"failed: ECC error\. Pass")],
)
def test_a_card_that_fails_on_one_image_is_a_refusal(network, card, fault, words, empty_cache):
    card.room, card.fault, before = 0, fault, tf32_switches()
    for work in (lambda: Runner(network, Hardware("cuda"))(PIXELS), lambda: trained("cuda")):
        with pytest.raises(OptionError, match=words):
            work()
    assert tf32_switches() == before
