/** The drawings of the first part: the decision boundary, the hidden units, and the loss. */

import type { Model } from "../lib/index.js";
import { create, element, pen } from "./dom.js";
import { INPUT_SCALE, type Point } from "./point-sets.js";

const BLUE = [47, 125, 225];
const ORANGE = [240, 140, 30];
const plane = element("points-plane", HTMLCanvasElement);
const hidden = element("points-hidden", HTMLElement);
const chart = element("points-loss", HTMLCanvasElement);

/** The centres of a square of pixels, as x and y for each. */
function lattice(side: number): Float32Array {
  const place = (index: number) => INPUT_SCALE * ((2 * index + 1) / side - 1);
  return Float32Array.from({ length: 2 * side * side }, (_, at) =>
    at % 2 ? -place(Math.floor(at / 2 / side)) : place((at / 2) % side),
  );
}

const [FINE, COARSE] = [96, 24];
const [finePoints, coarsePoints] = [lattice(FINE), lattice(COARSE)];
const boundary = Object.assign(create("canvas"), { width: FINE, height: FINE });

/** Colours each pixel from blue at −1, through white, to orange at 1. */
function shade(canvas: HTMLCanvasElement, value: (pixel: number) => number): void {
  const image = new ImageData(canvas.width, canvas.height);
  for (let pixel = 0; pixel < image.data.length / 4; pixel++) {
    const own = value(pixel);
    const color = own < 0 ? BLUE : ORANGE;
    for (let channel = 0; channel < 4; channel++) {
      image.data[4 * pixel + channel] = 255 + ((color[channel] ?? 255) - 255) * Math.abs(own);
    }
  }
  pen(canvas).putImageData(image, 0, 0);
}

export function drawPoints(points: Point[]): void {
  const context = pen(plane);
  context.drawImage(boundary, 0, 0, plane.width, plane.height);
  context.strokeStyle = "white";
  context.lineWidth = 1.5;
  for (const { x, y, label } of points) {
    const [left, top] = [((1 + x) * plane.width) / 2, ((1 - y) * plane.height) / 2];
    context.fillStyle = label ? "#c75c00" : "#14509e";
    context.beginPath();
    if (label) context.rect(left - 5, top - 5, 10, 10);
    else context.arc(left, top, 6, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

/** Blanks the drawings, and makes room for these hidden layers. */
export function clearPlots(widths: number[]): void {
  shade(boundary, () => 0);
  drawLoss([]);
  const unit = () => Object.assign(create("canvas"), { width: COARSE, height: COARSE });
  const layers = widths.flatMap((length, layer) => [
    create("small", `Layer ${layer + 1}`),
    create("div", ...Array.from({ length }, unit)),
  ]);
  hidden.replaceChildren(...(layers.length ? layers : ["There are none."]));
}

/** Asks a model about the whole plane, and returns the function that shows its answers. */
export async function survey(model: Model): Promise<() => void> {
  const logits = (await model.activations(finePoints)).at(-1) ?? [];
  const layers = await model.activations(coarsePoints);
  return () => {
    // With two classes, the softmax's p − (1 − p) is the tanh of half the logits' difference.
    shade(
      boundary,
      (at) => 0.55 * Math.tanh(((logits[2 * at + 1] ?? 0) - (logits[2 * at] ?? 0)) / 2),
    );
    hidden.querySelectorAll("div").forEach((row, layer) => {
      row.querySelectorAll("canvas").forEach((canvas, unit, all) => {
        shade(canvas, (at) => Math.tanh(layers[layer]?.[at * all.length + unit] ?? 0));
      });
    });
  };
}

export function drawLoss(losses: [epoch: number, loss: number][]): void {
  const context = pen(chart);
  const [left, top, right, bottom] = [90, 24, chart.width - 20, chart.height - 44];
  const highest = Math.max(0.7, ...losses.map(([, loss]) => loss));
  const epochs = losses.at(-1)?.[0] ?? 1;
  context.reset();
  context.fillStyle = context.strokeStyle = "#7a828e";
  context.font = "24px system-ui, sans-serif";
  context.textAlign = "right";
  context.fillText(highest.toPrecision(2), left - 10, top + 8);
  context.fillText("0", left - 10, bottom + 8);
  context.fillText(String(epochs), right, bottom + 32);
  context.stroke(new Path2D(`M${left} ${top}V${bottom}H${right}`));
  context.strokeStyle = `rgb(${BLUE})`;
  context.lineWidth = 3;
  context.lineJoin = "round";
  for (const [epoch, loss] of losses) {
    context.lineTo(
      left + ((right - left) * epoch) / epochs,
      bottom - ((bottom - top) * loss) / highest,
    );
  }
  context.stroke();
}
