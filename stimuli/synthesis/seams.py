"""Joining a synthesis to pixels that are kept.

Statistics of the whole image cannot tell a seam from the texture's own edges, and a step that stops
short at a mask draws one. So the start continues the kept pixels, and steps fade toward them.
"""

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

FADE_PX = 3, 8
"""The fade's least and greatest width. Between these it reaches the middle of a narrow gap."""


def joined(given: Tensor, kept: Tensor, filling: Tensor) -> tuple[Tensor, Tensor]:
    """An image in which `given`, mirrored at the edge of what is `kept`, fades into `filling`.

    Also returns the share of each step that each pixel should take.
    Images are (channels, height, width), on the CPU. Only the kept pixels of `given` are read.
    """
    mask = kept.numpy()
    distance, nearest = scipy.ndimage.distance_transform_edt(~mask, return_indices=True)
    inward = nearest - np.indices(mask.shape)
    mirrored = (nearest + inward - np.sign(inward)).clip(0, np.reshape(mask.shape, (2, 1, 1)) - 1)
    rows, columns = np.where(mask[tuple(mirrored)], mirrored, nearest)
    width = scipy.ndimage.maximum_filter(distance, 2 * FADE_PX[1] + 1).clip(*FADE_PX)
    share = torch.from_numpy(distance / width).float().clamp_(max=1)
    return given[:, rows, columns].lerp(filling, share), share
