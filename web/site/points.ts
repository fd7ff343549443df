/** The first part: a small network learns to separate points, one frame at a time. */

import { type Activation, type Options, Training } from "../lib/index.js";
import { currentDevice, onDeviceChange, showFailure } from "./devices.js";
import { causeOf, element, nextFrame, showProblem } from "./dom.js";
import { clearPlots, drawLoss, drawPoints, survey } from "./plots.js";
import { INPUT_SCALE, pointSet } from "./point-sets.js";

const STEPS = 3000;
// The device could go much faster, but then there would be nothing to watch.
const STEPS_A_FRAME = 10;
// Guessing has a loss of 0.69. A run that stays this far above it is failing, though nothing overflows.
const HOPELESS_LOSS = 3;

const choice = (name: string) => element(`points-${name}`, HTMLSelectElement);
const plane = element("points-plane", HTMLCanvasElement);
const pause = element("points-pause", HTMLButtonElement);
const status = element("points-status", HTMLElement);
const problem = element("points-problem", HTMLElement);

let points = pointSet(choice("set").value);
let running = new AbortController();
let isPaused = false;
let seed = 0;

function settings(): Options & { hidden: number[] } {
  return {
    hidden: Array(Number(choice("layers").value)).fill(Number(choice("units").value)),
    activation: choice("activation").value as Activation,
    optimizer: choice("optimizer").value as "adam" | "sgd",
    learningRate: Number(choice("rate").value),
    batch: 80,
    steps: STEPS,
    seed,
  };
}

async function run(signal: AbortSignal): Promise<void> {
  const options = settings();
  const labels = points.map((point) => point.label);
  clearPlots(options.hidden);
  drawPoints(points);
  const hasBoth = new Set(labels).size === 2;
  status.textContent = hasBoth ? "Starting…" : "Add points of both colours.";
  if (!hasBoth) return;

  const data = {
    inputs: points.flatMap(({ x, y }) => [INPUT_SCALE * x, INPUT_SCALE * y]),
    columns: 2,
    labels,
  };
  const activation = options.hidden.length ? options.activation : [];
  const training = await Training.start(data, {
    ...options,
    activation,
    device: await currentDevice(),
  });
  const losses: [number, number][] = [];
  pause.disabled = false;
  try {
    for (let isOver = false; !isOver && !signal.aborted; await nextFrame()) {
      if (isPaused) continue;
      const progress = await training.advance({ steps: STEPS_A_FRAME });
      const model = await training.model();
      const show = await survey(model).finally(() => model.free());
      if (signal.aborted) break;
      const { epoch, loss, accuracy } = progress;
      show();
      drawPoints(points);
      isOver = pause.disabled = progress.isOver;
      if (loss === null || accuracy === null) continue;
      losses.push([epoch, loss]);
      drawLoss(losses);
      const isHopeless = losses.length > 5 && losses.slice(-5).every((it) => it[1] > HOPELESS_LOSS);
      if (isHopeless && !problem.hasChildNodes()) showTooLarge("it does worse than guessing");
      const figures = `${epoch}: loss ${loss.toFixed(3)}, ${(100 * accuracy).toFixed(0)}% right`;
      status.textContent = `${isOver ? "Done at epoch" : "Epoch"} ${figures}`;
    }
  } finally {
    await training.free();
  }
}

function setPaused(value: boolean): void {
  isPaused = value;
  pause.textContent = value ? "Go on" : "Pause";
}

/** Leaves the device to something that must be timed. */
export function pausePoints(): void {
  if (!pause.disabled) setPaused(true);
}

function showTooLarge(symptom: string): void {
  const lower = () => {
    choice("rate").value = "0.01";
    restart();
  };
  showProblem(problem, `The steps are too large: ${symptom}.`, {
    "Lower the learning rate": lower,
  });
}

function restart(): void {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  problem.replaceChildren();
  setPaused(false);
  run(signal).catch((error: unknown) => {
    if (signal.aborted) return;
    status.textContent = "Stopped.";
    pause.disabled = true;
    if (error instanceof Error && error.name === "DivergedError") showTooLarge(causeOf(error));
    else showFailure(problem, error, restart);
  });
}

/** Adds a point at some shares of the plane's width and height. */
function addPoint(across: number, down: number): void {
  const label = element("points-blue", HTMLInputElement).checked ? 0 : 1;
  points.push({ x: 2 * across - 1, y: 1 - 2 * down, label });
  restart();
}

const cursor = { across: 0.5, down: 0.5 };

function moveCursor(right: number, down: number): void {
  const moved = (share: number, steps: number) =>
    Math.min(0.95, Math.max(0.05, share + steps / 20));
  cursor.across = moved(cursor.across, right);
  cursor.down = moved(cursor.down, down);
  element("points-cursor", HTMLElement).style.inset =
    `${100 * cursor.down}% auto auto ${100 * cursor.across}%`;
}

const KEYS: Record<string, () => void> = {
  ArrowLeft: () => moveCursor(-1, 0),
  ArrowRight: () => moveCursor(1, 0),
  ArrowUp: () => moveCursor(0, -1),
  ArrowDown: () => moveCursor(0, 1),
  Enter: () => addPoint(cursor.across, cursor.down),
  " ": () => addPoint(cursor.across, cursor.down),
};

moveCursor(0, 0);
plane.addEventListener("keydown", (event) => {
  if (!KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]?.();
});
plane.addEventListener("click", ({ offsetX, offsetY }) => {
  addPoint(offsetX / plane.clientWidth, offsetY / plane.clientHeight);
});
choice("set").addEventListener("change", () => {
  points = pointSet(choice("set").value);
});
element("points-settings", HTMLFormElement).addEventListener("change", restart);
element("points-restart", HTMLButtonElement).addEventListener("click", () => {
  seed++;
  restart();
});
pause.addEventListener("click", () => setPaused(!isPaused));
onDeviceChange(restart);
