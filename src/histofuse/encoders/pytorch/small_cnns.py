"""The papers' own networks, up to their last hidden layer.

ReLU, and one bias, follow max pooling here. The result is the same as in the printed order, for a quarter of the work.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ByteDropout(nn.Module):
    """Dropout from one random byte a value: on a CPU, PyTorch's own draw costs as much as the convolutions."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.cut = round(256 * rate)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device)
        draws = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()].view(values.shape)
        return values * draws.ge_(self.cut).to(values.dtype).mul_(256 / (256 - self.cut))


class MultiCnn(nn.Module):
    """Branches of two convolutions and a dense layer, concatenated. The branches run as convolution groups."""

    def __init__(self, size: int, branches: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, 32 * branches, 3)
        self.second = nn.Conv2d(32 * branches, 32 * branches, 3, groups=branches)
        self.maps = nn.ReLU(inplace=True)
        self.drop_maps = ByteDropout(0.25)
        self.dense = nn.ModuleList(nn.Linear(32 * ((size - 4) // 2) ** 2, 64) for _ in range(branches))
        self.drop_dense = nn.Dropout(0.5)

    def forward(self, images: Tensor) -> Tensor:
        summed = functional.conv2d(self.first(images).relu_(), self.second.weight, groups=self.second.groups)
        assert self.second.bias is not None
        maps = self.maps(functional.max_pool2d(summed, 2) + self.second.bias[:, None, None])
        branches = self.drop_maps(maps.permute(0, 2, 3, 1)).split(32, dim=3)
        joined = torch.cat([dense(branch.flatten(1)) for dense, branch in zip(self.dense, branches, strict=True)], 1)
        return self.drop_dense(joined.relu())


class SimpleCnn(nn.Module):
    """Five padded convolutions, each pooled, with one residual sum, on a crop of 192 from 220."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.margin = size - size * 192 // 220
        self.crop = size - self.margin
        widths = (3, 24, 48, 96, 192, 240)
        self.convolutions = nn.ModuleList(nn.Conv2d(widths[n], widths[n + 1], 3, padding=1) for n in range(5))
        self.projection = nn.Conv2d(24, 48, 1)
        self.maps = nn.Identity()
        self.dense = nn.Sequential(nn.Dropout(0.5), nn.Linear(240 * (self.crop // 32) ** 2, 48), nn.ReLU())

    def forward(self, images: Tensor) -> Tensor:
        top, left = torch.randint(self.margin + 1, (2,)).tolist() if self.training else [self.margin // 2] * 2
        maps = images[:, :, top : top + self.crop, left : left + self.crop]
        for depth, convolution in enumerate(self.convolutions):
            summed = convolution(maps) + self.projection(maps) if depth == 1 else convolution(maps)
            maps = functional.max_pool2d(summed, 2).relu()
        return self.dense(self.maps(maps).flatten(1))


SMALL_CNNS: dict[str, type[nn.Module]] = {"multi-cnn": MultiCnn, "simple-cnn": SimpleCnn}
