"""Networks that were trained on photographs, and timm's ResNets without timm."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from metamerlab.errors import InputError

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RESNETS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
Network = TypeVar("Network", bound=nn.Module)


def takes_srgb(
    network: Network, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Network:
    """Make a network that was trained on standardized sRGB take linear gray or RGB.

    The network itself is changed and returned, so its layers keep their names.
    """

    def encode(_network: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (linear,) = inputs
        curved = 1.055 * linear.clamp(min=0.0031308) ** (1 / 2.4) - 0.055
        srgb = torch.where(linear <= 0.0031308, 12.92 * linear, curved)
        return (srgb - srgb.new_tensor(mean)[:, None, None]) / srgb.new_tensor(std)[:, None, None]

    network.register_forward_pre_hook(encode)
    return network


def _convolution(weight: Tensor, stride: int) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    outputs, inputs, size, _ = weight.shape
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class _Block(nn.Module):
    """Two convolutions, or the three of a bottleneck, beside a shortcut."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str, stride: int) -> None:
        super().__init__()
        self.depth = 3 if f"{prefix}.conv3.weight" in weights else 2
        for k in range(1, self.depth + 1):
            weight = weights[f"{prefix}.conv{k}.weight"]
            convolution, norm = _convolution(weight, stride if k == self.depth - 1 else 1)
            self.add_module(f"conv{k}", convolution)
            self.add_module(f"bn{k}", norm)
        shortcut = weights.get(f"{prefix}.downsample.0.weight")
        self.downsample = nn.Sequential(*() if shortcut is None else _convolution(shortcut, stride))

    def forward(self, maps: Tensor) -> Tensor:
        inner = maps
        for k in range(1, self.depth + 1):
            inner = self.get_submodule(f"conv{k}")(inner.relu() if k > 1 else inner)
            inner = self.get_submodule(f"bn{k}")(inner)
        return torch.relu(inner + self.downsample(maps))


def _residual_network(weights: Mapping[str, Tensor]) -> nn.Sequential:
    """The network of He et al. (2016) that has these weights, with timm's names for its layers."""
    conv1, bn1 = _convolution(weights["conv1.weight"], 2)
    parts = {"conv1": conv1, "bn1": bn1, "act1": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for stage in (f"layer{k}" for k in range(1, 5)):
        count = len({key.split(".")[1] for key in weights if key.startswith(stage)})
        strides = [1 if stage == "layer1" else 2] + [1] * (count - 1)
        blocks = [_Block(weights, f"{stage}.{k}", stride) for k, stride in enumerate(strides)]
        parts[stage] = nn.Sequential(*blocks)
    parts["global_pool"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    parts["fc"] = nn.Linear(*weights["fc.weight"].shape[::-1])
    network = nn.Sequential()
    for name, part in parts.items():
        network.add_module(name, part)
    return network


def resnet(source: str = "timm/resnet18.a1_in1k") -> nn.Module:
    """A ResNet from a Hugging Face repository in timm's format, or from a copy in a folder.

    Only ``config.json`` and ``model.safetensors`` are read, and neither holds code.
    """
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def file(name: str) -> Path:
        return Path(source, name) if Path(source).is_dir() else Path(hf_hub_download(source, name))

    config = json.loads(file("config.json").read_text(encoding="utf-8"))
    if config.get("architecture") not in RESNETS:
        raise InputError(
            f"this is not timm's {', '.join(RESNETS)}. Load any other network in a function of "
            "your own, and name that as FILE.py:FUNCTION."
        )
    weights = load_file(file("model.safetensors"))
    with torch.device("meta"):
        network = _residual_network(weights)
    network.load_state_dict(weights, assign=True)
    standard = config["pretrained_cfg"]
    return takes_srgb(network.float().requires_grad_(False), standard["mean"], standard["std"])
