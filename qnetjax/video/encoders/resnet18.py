"""A cheaper stand-in for the paper's encoder."""

from forensics_core.nn.backbones.resnet import ResNet18
from qnetjax.video.encoders import register_encoder, resnet50


@register_encoder("resnet18")
class Encoder(resnet50.Encoder):
    depth, backbone = 18, ResNet18
