"""Gives an untrained Ultralytics model weights with which it finds things in any picture.

As built, its activations fade to nothing and its biases keep every score near 0.
"""

import re

import torch

# For the last layer of each branch of a head, the mean and deviation that its outputs are given.
BRANCHES = {
    r"(one2one_)?cv3\.\d\.2|dec_score_head\.\d": (-3.5, 1.5),  # class logits
    r"(one2one_)?cv4(\.\d\.2|_kpts\.\d)": (0.3, 0.8),  # keypoints or an angle
    r"(enc_bbox_head|dec_bbox_head\.\d)\.layers\.2": (0.2, 0.3),
    r"enc_score_head|linear|classifier\.1": (0.0, 1.5),
    r"head\.3": (1.0, 0.5),  # the logarithm of a depth
}


def enliven(model, pictures):
    """Sets each layer's statistics from `pictures`, in one pass through `model`."""
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(_measure) for norm in norms]
    head = model.model[-1]
    for name, layer in head.named_modules():
        if wanted := _statistics(head, name):
            torch.nn.init.normal_(layer.weight)
            hooks.append(layer.register_forward_pre_hook(_spread(*wanted)))
    with torch.no_grad():
        model.eval()(pictures)
    for hook in hooks:
        hook.remove()


def _statistics(head, name):
    if box := re.fullmatch(r"(?:one2one_)?cv2\.(\d)\.2", name):
        # From a cell to a side of its box, in cells. Boxes stay smaller than a small picture.
        distance = 4 / float(head.stride[int(box[1])]) ** 0.5
        if head.reg_max == 1:
            return distance, distance / 4
        return -2 * (torch.arange(head.reg_max) - distance).abs().repeat(4), 0.7
    if hasattr(head, "proto") and re.fullmatch(r"(one2one_)?cv4\.\d\.2", name):
        return 0.0, 0.8  # with any other mean, masks would fill their boxes
    return next((wanted for key, wanted in BRANCHES.items() if re.fullmatch(key, name)), None)


def _measure(norm, inputs):
    norm.running_mean.copy_(inputs[0].mean((0, 2, 3)))
    norm.running_var.copy_(inputs[0].var((0, 2, 3)))
    # Nearly linear activations keep rounding errors from growing with every layer.
    norm.weight.fill_(0.5)
    norm.bias.fill_(0.5)


def _spread(mean, deviation):
    """A hook that rescales a layer so that each of its channels has this mean and deviation."""

    def hook(layer, inputs):
        layer.bias.zero_()
        output = layer.forward(inputs[0])
        channels = output if isinstance(layer, torch.nn.Linear) else output.movedim(1, -1)
        channels = channels.flatten(0, -2)
        gain = deviation / channels.std(0)
        layer.weight.mul_(gain.view(-1, *[1] * (layer.weight.ndim - 1)))
        layer.bias.copy_(mean - channels.mean(0) * gain)

    return hook
