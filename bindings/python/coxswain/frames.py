"""What a client reads of a program. Columns are arrays, which numpy.asarray takes as they are."""

from __future__ import annotations

import base64
import math
import sys
import zlib
from array import array
from dataclasses import dataclass, field
from typing import Any

from ._arguments import Rect


def _column(code: str, data: bytes) -> array[Any]:
    column = array(code, data)
    if sys.byteorder == "big":
        column.byteswap()
    return column


def _inflate(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text)) if text else b""


@dataclass
class Series:
    """In a long run a point stands for many steps: `low` and `high` span them all."""

    name: str
    reduction: str
    rank: int | None
    step: list[int] = field(default_factory=list, repr=False)
    time: list[float] = field(default_factory=list, repr=False)
    value: list[float] = field(default_factory=list, repr=False)
    low: list[float] = field(default_factory=list, repr=False)
    high: list[float] = field(default_factory=list, repr=False)

    def extend(self, line: dict[str, Any]) -> None:
        for name in ("step", "time", "value", "low", "high"):
            points = [math.nan if point is None else point for point in line[name]]
            getattr(self, name)[line["from"] :] = points


@dataclass
class Tile:
    """`values` has `height` rows of `width` and covers `shown`, from its corner (x0, y0)."""

    rank: int
    shown: Rect
    width: int
    height: int
    values: array[float] = field(repr=False)

    def rows(self) -> list[list[float]]:
        starts = range(0, len(self.values), self.width)
        return [self.values[start : start + self.width].tolist() for start in starts]


def _cells(low: float, high: float, count: int, origin: float, pitch: float) -> dict[int, int]:
    """For each pixel whose centre lies from `low` to `high`, which of `count` cells holds it."""
    pixels = range(
        math.ceil((low - origin) / pitch - 0.5), math.ceil((high - origin) / pitch - 0.5)
    )
    scale = count / (high - low)
    return {i: min(int((origin + (i + 0.5) * pitch - low) * scale), count - 1) for i in pixels}


@dataclass
class Field:
    """One frame. `missing` counts the ranks that gave none or only part of theirs."""

    name: str
    step: int
    missing: int
    tiles: list[Tile] = field(repr=False)

    @classmethod
    def read(cls, frame: dict[str, Any]) -> Field:
        values = _column("f", _inflate(frame["data"]))
        tiles, start = [], 0
        for tile in frame["tiles"]:
            width, height = tile["width"], tile["height"]
            own = values[start : (start := start + width * height)]
            if own:
                tiles.append(Tile(tile["rank"], Rect(*tile["shown"]), width, height, own))
        tiles.sort(key=lambda tile: tile.rank)
        return cls(frame["name"], frame["step"], frame["missing"], tiles)

    @property
    def bounds(self) -> Rect:
        x0, y0, x1, y1 = zip(*[tile.shown for tile in self.tiles] or [Rect(0, 0, 0, 0)])  # noqa: B905
        return Rect(min(x0), min(y0), max(x1), max(y1))

    def rows(self, most: int = 2048) -> list[list[float]]:
        """All tiles as one grid over `bounds`, as fine as the finest. Gaps are NaN."""
        if not self.tiles:
            return []
        x0, y0, x1, y1 = self.bounds
        across = max(tile.width / (tile.shown.x1 - tile.shown.x0) for tile in self.tiles)
        down = max(tile.height / (tile.shown.y1 - tile.shown.y0) for tile in self.tiles)
        width, height = min(round((x1 - x0) * across), most), min(round((y1 - y0) * down), most)
        grid = [[math.nan] * width for _ in range(height)]
        for tile in self.tiles:
            xs = _cells(tile.shown.x0, tile.shown.x1, tile.width, x0, (x1 - x0) / width)
            ys = _cells(tile.shown.y0, tile.shown.y1, tile.height, y0, (y1 - y0) / height)
            for y, row in ys.items():
                for x, column in xs.items():
                    grid[y][x] = tile.values[row * tile.width + column]
        return grid


@dataclass
class ParticleSet:
    """One frame. Of very many, the columns hold a sample, and `total` counts all."""

    name: str
    step: int
    total: int
    id: array[int] = field(repr=False)
    x: array[float] = field(repr=False)
    y: array[float] = field(repr=False)
    value: array[float] = field(repr=False)
    rank: array[int] = field(repr=False)

    @classmethod
    def read(cls, frame: dict[str, Any]) -> ParticleSet:
        data, count = _inflate(frame["data"]), frame["count"]
        ids = array("q", map(int, _column("d", data[: 8 * count])))
        x, y, value, rank = (
            _column(code, data[4 * count * place : 4 * count * (place + 1)])
            for place, code in enumerate("fffI", 2)
        )
        return cls(frame["name"], frame["step"], frame["total"], ids, x, y, value, rank)


@dataclass
class Message:
    """One that was gathered has `sizes`, by rank, and any other its `rank`."""

    tag: str
    step: int
    rank: int | None
    sizes: list[int] | None
    data: bytes

    @classmethod
    def read(cls, sent: dict[str, Any]) -> Message:
        data = base64.b64decode(sent["data"])
        return cls(sent["tag"], sent["step"], sent.get("rank"), sent.get("sizes"), data)
