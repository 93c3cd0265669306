import type { Colour } from "./colours";

/** Pixels in memory. A view has 100,000 slivers, which a canvas would take ten frames to fill. */
export class Raster {
  /** As ImageData has them on a little-endian machine. */
  readonly pixels: Uint32Array<ArrayBuffer>;
  readonly width: number;
  readonly height: number;

  /** Sizes and places are in CSS pixels, each of which is `ratio` of the device's. */
  constructor(
    width: number,
    height: number,
    readonly ratio: number,
  ) {
    this.width = Math.max(1, Math.round(width * ratio));
    this.height = Math.max(1, Math.round(height * ratio));
    this.pixels = new Uint32Array(this.width * this.height);
  }

  /** At least one pixel wide, so that nothing brief is lost. */
  fill(left: number, top: number, right: number, bottom: number, colour: Colour): void {
    const { pixels, width, ratio } = this;
    const first = Math.round(left * ratio);
    const x0 = Math.max(0, first);
    const x1 = Math.min(width, Math.max(first + 1, Math.round(right * ratio)));
    const y0 = Math.max(0, Math.round(top * ratio));
    const y1 = Math.min(this.height, Math.round(bottom * ratio));
    const pixel = 0xff000000 | ((colour & 255) << 16) | (colour & 0xff00) | (colour >> 16);
    for (let line = y0 * width; line < y1 * width; line += width) {
      if (x1 - x0 > 16) pixels.fill(pixel, line + x0, line + x1);
      else for (let at = line + x0; at < line + x1; at++) pixels[at] = pixel;
    }
  }
}
