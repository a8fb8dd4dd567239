"""int8 copies of the convolutional scorers. Their first layers, their pooling and their heads stay in float32."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from generation.engine.cpu.graph import (
    FLOAT_SCALE,
    MIN_RANGE_QUANTILE,
    Branches,
    ChannelFunction,
    Conv,
    Dequantiser,
    FloatConv,
    FloatResidualBlock,
    Node,
    Quantiser,
    ResidualStage,
    Sequential,
)
from generation.engine.layers import ConvRelu, MaxPool, copy_sharing_weights
from generation.engine.scorers.inception import InceptionScorer
from generation.engine.scorers.realism import RealismScorer

QUANTISABLE_SCORERS = (RealismScorer, InceptionScorer)
# The numbers of calibration images. Inception's feature maps have several times as many positions as ResNet's.
RESNET_CALIBRATION_COUNT, INCEPTION_CALIBRATION_COUNT = 4, 2


class _Int8Network(nn.Module):
    """Runs `graph`, after calibrating it on the first batch."""

    def __init__(self, graph: Node) -> None:
        super().__init__()
        self.graph, self.is_calibrated = graph, False

    def forward(self, x: Tensor) -> Tensor:
        if self.is_calibrated:
            return self.graph(x)
        output = self.graph.calibrate(x)
        self.graph.quantise(FLOAT_SCALE)
        self.is_calibrated = True
        return output


class _PackedConv(nn.Module):
    """A float32 convolution by oneDNN. On one core, torch would choose a slower kernel for a 1×1 convolution."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.bias, self.geometry = conv.bias, (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed_weight = torch.ops.mkldnn._reorder_convolution_weight(conv.weight, *self.geometry)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._convolution_pointwise.default(
            x, self.packed_weight, self.bias, *self.geometry, "none", [], ""
        )


def quantise_scorer(scorer: Any, generate_images: Callable[[int], Tensor]) -> Callable[[Tensor], Tensor]:
    """Return an int8 copy of one of QUANTISABLE_SCORERS, calibrated on `generate_images(image_count)`."""
    scorer = copy_sharing_weights(scorer)
    if isinstance(scorer, RealismScorer):
        backbone = scorer.embedding.backbone
        backbone.network, image_count = _convert_resnet(backbone.network), RESNET_CALIBRATION_COUNT
    else:
        stages = [*scorer.early_stages, *scorer.late_stages]
        scorer.early_stages, scorer.late_stages = stages[0], _convert_inception(stages[1:])
        image_count = INCEPTION_CALIBRATION_COUNT
    scorer(generate_images(image_count))
    return scorer


def _convert_resnet(network: Any) -> nn.Module:
    def convert_body(block: Any) -> Node:
        return Sequential(*map(Conv.from_module, block.convs[:-1]))

    def convert_blocks(blocks: Any) -> list[tuple[Node, Conv]]:
        return [(convert_body(block), Conv.from_module(block.convs[-1])) for block in blocks]

    def convert_projection(block: Any, conv_class: type[Conv]) -> tuple[Node, Conv]:
        """The shortcut's output is signed, so it is merged into the block's last convolution."""
        conv, shortcut = block.convs[-1], block.shortcut[0]
        inputs = Branches(convert_body(block), ChannelFunction(lambda x: x[:, :, ::2, ::2]))
        return inputs, conv_class(torch.cat([conv.weight, shortcut.weight], dim=1), conv.bias + shortcut.bias)

    nodes: list[Node] = [ResidualStage(Quantiser(), convert_blocks(network.layer1[1:]))]
    for first_block, *blocks in (network.layer2, network.layer3):
        inputs, entry = convert_projection(first_block, Conv)
        nodes += [inputs, ResidualStage(entry, convert_blocks(blocks))]
    first_block, *blocks = network.layer4
    nodes += convert_projection(first_block, FloatConv)
    nodes += [FloatResidualBlock(convert_body(block), FloatConv.from_module(block.convs[-1])) for block in blocks]
    # The first block's large terms nearly cancel, so in int8 it would add more noise than all the others together.
    first_block = network.layer1[0]
    first_block.convs = nn.ModuleList(map(_PackedConv, first_block.convs))
    first_block.shortcut = _PackedConv(first_block.shortcut[0])
    float_layers = ConvRelu(network.conv1), nn.ZeroPad2d(1), MaxPool(), first_block
    return nn.Sequential(*float_layers, _Int8Network(Sequential(*nodes)))


def _convert_inception(stages: list[Any]) -> nn.Module:
    *stages, last_block, last_layer = (stage for stage in stages if _has_computation(stage))
    # The last block has no activation, so its convolution and its sum are merged into the last layer.
    block_conv, conv = last_block.conv, last_layer.conv
    matrix = conv.weight.flatten(1)
    merged_weight = torch.cat([matrix, matrix @ block_conv.weight.flatten(1)], dim=1)[:, :, None, None]
    return _Int8Network(
        Sequential(
            Quantiser(),
            *map(_convert_inception_module, stages),
            Branches(Sequential(), *map(_convert_inception_module, last_block.branches)),
            FloatConv(merged_weight, conv.bias + matrix @ block_conv.bias),
        )
    )


def _has_computation(module: nn.Module) -> bool:
    """timm's empty classifier leaves modules that return their input."""
    return isinstance(module, MaxPool) or any(True for _ in module.parameters())


def _convert_inception_module(module: Any) -> Node:
    if isinstance(module, ConvRelu):
        return Conv.from_module(module.conv)
    if isinstance(module, MaxPool):
        return ChannelFunction(module)
    if isinstance(module, nn.AvgPool2d):
        return ChannelFunction(lambda x: module(x) if x.is_floating_point() else _pool_uint8(module, x))
    if not isinstance(module, nn.Sequential):
        return Branches(*map(_convert_inception_module, module.children()))
    if not hasattr(module[0], "branches"):
        return Sequential(*map(_convert_inception_module, module))
    residual_blocks: list[Any] = list(module)
    bodies = [Branches(*map(_convert_inception_module, block.branches)) for block in residual_blocks]
    # Each block adds a small term, much of which a sum in uint8 would round away.
    blocks = [
        FloatResidualBlock(body, FloatConv.from_module(block.conv), MIN_RANGE_QUANTILE)
        for body, block in zip(bodies, residual_blocks, strict=True)
    ]
    return Sequential(Dequantiser(), *blocks, Quantiser())


def _pool_uint8(pool: nn.Module, x: Tensor) -> Tensor:
    return pool(x.float()).round_().to(torch.uint8)
