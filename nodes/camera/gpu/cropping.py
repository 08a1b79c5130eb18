"""A frame's crops in one batch, as `nodes.camera.neighbours.crops` makes them one by one."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nodes.camera.arrays import beside
from nodes.camera.neighbours import PAINT_SIDE, Figures
from streamer.frame import GREY, Frame

OUTLINE_SIDE = 64  # distances to a figure's edge are smooth, so they are enlarged from this


class Cropper:
    """Copies each frame to the device once, however often it is asked for crops."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._frame: Frame | None = None
        self._planes: list[Tensor] = []  # each (1, channels, height, width), with black at 0

    def __call__(
        self, frame: Frame, to_picture: np.ndarray, side: int, others: Figures | None
    ) -> Tensor:
        if frame is not self._frame:
            self._planes, self._frame = self._uploaded(frame), frame
        warped = [
            _warped(plane, _to_grid(frame, stored, to_picture), side)
            for plane, stored in zip(self._planes, frame.planes, strict=False)
        ]
        pixels = torch.cat(warped, 1)
        if frame.to_rgb is not None:
            offset = frame.to_rgb @ (0, GREY, GREY, 1)
            terms = beside(pixels, np.column_stack([frame.to_rgb[:, :3], offset]), "float32")
            mixed = (terms[:, :3, None, None] * pixels[:, None]).sum(2)
            pixels = (mixed + terms[:, 3, None, None]).clamp_(0, 255)
        if others:
            pixels = _painted(pixels, _mask(others, pixels))
        return pixels.round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()

    def _uploaded(self, frame: Frame) -> list[Tensor]:
        def upload(*planes: np.ndarray) -> Tensor:
            return torch.from_numpy(np.stack(planes)).to(self._device).float()

        if frame.to_rgb is None:
            return [upload(frame.planes[0]).permute(0, 3, 1, 2)]
        luma, *chroma = frame.planes
        return [upload(luma)[None], upload(*chroma)[None] - GREY]


def _to_grid(frame: Frame, plane: np.ndarray, to_picture: np.ndarray) -> np.ndarray:
    """(crops, 2, 3): from a crop's pixels to where the plane's outer edges are -1 and 1."""
    to_plane = frame.to_plane(plane, to_picture)
    to_plane[..., 2] += 0.5
    return to_plane * (2 / np.array(plane.shape[1::-1]))[:, None] - (0, 0, 1)


def _warped(plane: Tensor, to_grid: np.ndarray, side: int) -> Tensor:
    """(crops, channels, side, side). They are sampled as one tall picture."""
    across, down, origin = beside(plane, to_grid, "float32")[:, None, None].unbind(-1)
    steps = torch.arange(side, device=plane.device)[:, None]
    grid = (origin + across * steps) + down * steps[:, None]
    tall = functional.grid_sample(plane, grid.reshape(1, -1, side, 2), align_corners=False)
    return tall.reshape(-1, len(to_grid), side, side).transpose(0, 1)


def _mask(others: Figures, pixels: Tensor) -> Tensor:
    """(crops, 1, side, side): where to paint. A crop's own person hides those behind them."""
    count, side, number = len(pixels), pixels.shape[-1], np.arange(len(others.own))
    own = np.full(count, -1)
    own[others.crops[others.own]] = number[others.own]
    behind = number <= own[others.crops]  # which leaves nothing of the own person either
    crop, cover, hidden = beside(
        pixels, np.array([others.crops, own[others.crops], behind]), "int64"
    )
    depth = _depths(others, pixels)
    depth = torch.where(hidden[:, None, None] > 0, torch.minimum(depth, -depth[cover]), depth)
    depth = depth.masked_fill(beside(pixels, others.own, "bool")[:, None, None], -side)
    deepest = depth.new_full((count, *depth.shape[1:]), -side)
    deepest.scatter_reduce_(0, crop[:, None, None].expand_as(depth), depth, "amax")
    return functional.interpolate(deepest[:, None], side, mode="bilinear") > 0


def _depths(others: Figures, pixels: Tensor) -> Tensor:
    """(figures, rows, columns): how many pixels inside each figure a place is."""
    ends, radii = (
        beside(pixels, x, "float32")[..., None, None] for x in (others.ends, others.radii)
    )
    places = torch.arange(0.5, OUTLINE_SIDE, device=pixels.device)
    places = places * (pixels.shape[-1] / OUTLINE_SIDE) - 0.5
    x, y = places - ends[:, :, 0, 0], places[:, None] - ends[:, :, 0, 1]
    dx, dy = (ends[:, :, 1] - ends[:, :, 0]).unbind(2)
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-6)).clamp_(0, 1)
    return (radii - torch.hypot(x - along * dx, y - along * dy)).amax(1)


def _painted(pixels: Tensor, mask: Tensor) -> Tensor:
    small, holes = (functional.adaptive_avg_pool2d(x, PAINT_SIDE) for x in (pixels, mask.float()))
    kept = (holes == 0).float()
    paint = functional.interpolate(_filled(small * kept, kept), mask.shape[2:], mode="bilinear")
    return torch.where(mask, paint, pixels)


def _filled(weighted: Tensor, weights: Tensor) -> Tensor:
    """Colours times their weights, made up to a weight of 1 from ever coarser pictures."""
    if weights.shape[-1] == 1:
        return weighted / weights.clamp(min=1e-6)
    sums, counts = (functional.avg_pool2d(x, 2, divisor_override=1) for x in (weighted, weights))
    coarse = _filled(sums / counts.clamp(min=1), counts.clamp(max=1))
    return weighted + (1 - weights) * functional.interpolate(
        coarse, scale_factor=2, mode="bilinear"
    )
