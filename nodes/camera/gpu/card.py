"""A PyTorch device that crops and runs networks. Its stand-in on the processor is for checks."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from nodes.camera.arrays import Array
from nodes.camera.engines import graph
from nodes.camera.gpu.cropping import Cropper
from nodes.camera.gpu.layers import Layers
from nodes.camera.network import Recipe, Shape
from streamer.text import blaming

BATCHES = (1, 4, 8, 16, 24)  # the sizes that are recorded; the largest holds both teams
WARM_UPS = 3  # runs before a recording, as PyTorch's notes on CUDA graphs have it


class Card:
    """Its networks compute in float16 on CUDA, and elsewhere if `half`."""

    def __init__(self, device: str = "cuda", half: bool = False) -> None:
        self.device = torch.device(device)
        self.dtype = torch.float16 if half or self.device.type == "cuda" else torch.float32
        self.crops = Cropper(self.device)
        self._networks: dict[tuple[Path, Recipe], CardNetwork] = {}

    def network(
        self, path: Path, recipe: Recipe, batches: Sequence[int] = BATCHES
    ) -> "CardNetwork":
        """Loaded once, so the network that was checked is the one that is used."""
        if (path, recipe) not in self._networks:
            self._networks[path, recipe] = CardNetwork(path, recipe, self, batches)
        return self._networks[path, recipe]


class CardNetwork:
    """A `Network` whose outputs stay on the device."""

    def __init__(self, path: Path, recipe: Recipe, card: Card, batches: Sequence[int]) -> None:
        with blaming(path):
            try:
                outputs = graph.read(path.read_bytes(), recipe.outputs)
            except ValueError:
                raise recipe.refusal(path) from None
        layers, cuda = Layers(outputs, recipe, card.device, card.dtype), card.device.type == "cuda"
        self._device, self.output_shapes = card.device, list(recipe.outputs)
        self.shape: Shape = layers.picture.shape[:2]
        self._runs: dict[int, Callable[[Tensor], list[Tensor]]] = {
            size: Recorded(layers, size, card.device) if cuda else layers for size in batches
        }

    def __call__(self, pixels: Array) -> list[Tensor]:
        parts = torch.as_tensor(pixels, device=self._device).split(max(self._runs))
        results = [self._runs[min(n for n in self._runs if n >= len(p))](p) for p in parts]
        return [torch.cat(pieces) for pieces in zip(*results, strict=True)]


class Recorded:
    """The layers as a CUDA graph, for up to `size` pictures: one launch in place of hundreds."""

    def __init__(self, layers: Layers, size: int, device: torch.device) -> None:
        self._layers = layers  # the graph reads their weights
        self._pixels = torch.zeros((size, *layers.picture.shape), dtype=torch.uint8, device=device)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UPS):
                layers(self._pixels)
        torch.cuda.current_stream().wait_stream(side)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._outputs = layers(self._pixels)

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        self._pixels[: len(pixels)].copy_(pixels)
        self._graph.replay()
        return [output[: len(pixels)].clone() for output in self._outputs]
