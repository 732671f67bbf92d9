"""Where and how the heavy work runs."""

from dataclasses import dataclass, replace
from functools import cached_property

from histofuse.encoders.devices import Hardware, choose_hardware, usable_cores
from histofuse.errors import OptionError

FEW_IMAGES = 100  # these are done before PyTorch has reached a GPU, or OpenVINO has made up for its slower start


@dataclass(frozen=True)
class Compute:
    """The options that every heavy command shares."""

    device: str = "auto"
    workers: int | None = None
    precision: str = "full"
    scheduler: str | None = None
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise OptionError("--workers must be at least 1.")
        if self.precision not in ("full", "fast"):
            raise OptionError(f"--precision is full or fast, not '{self.precision}'.")
        if self.device.partition(":")[0] not in ("auto", "cpu", "cuda", "mps"):
            raise OptionError(f"--device is auto, cpu, cuda, cuda:N or mps, not '{self.device}'.")

    @property
    def threads(self) -> int:
        return self.workers or usable_cores()

    def for_images(self, count: float) -> "Compute":
        """A few images are quickest on the CPU at full precision, unless a device was named."""
        if count < FEW_IMAGES and self.device in ("auto", "cpu"):
            return replace(self, device="cpu", precision="full")
        return self

    @cached_property
    def local(self) -> "Compute":
        """For the work that stays on this machine. With a cluster, `device` speaks of the workers."""
        return replace(self, scheduler=None, device="auto") if self.scheduler else self

    @cached_property
    def hardware(self) -> Hardware:
        if self.scheduler:  # this machine says nothing about the workers'
            return Hardware("cpu" if self.device == "auto" else self.device, self.precision)
        return choose_hardware(self.device, self.precision)
