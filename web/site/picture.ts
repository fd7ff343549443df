/** The second part: a hash grid fits a picture. */

import { type Model, Training } from "../lib/index.js";
import { currentDevice, onDeviceChange, showFailure } from "./devices.js";
import { create, download, element, nextFrame, pen, showProblem } from "./dom.js";
import { generated } from "./generated.js";

const LONGEST_SIDE = 512;

const button = (name: string) => element(`picture-${name}`, HTMLButtonElement);
const section = element("picture", HTMLElement);
const chooser = element("picture-file", HTMLInputElement);
const source = element("picture-source", HTMLCanvasElement);
const learned = element("picture-learned", HTMLCanvasElement);
const status = element("picture-status", HTMLElement);
const problem = element("picture-problem", HTMLElement);
const downloads = element("picture-downloads", HTMLFieldSetElement);

let generatedCount = 0;
let picture: ImageData;
let model: Model | undefined;
let running: AbortController | undefined;

/** The peak signal-to-noise ratio over red, green and blue, in decibels. */
function psnr(a: Uint8ClampedArray, b: Uint8ClampedArray): number {
  let squares = 0;
  for (let at = 0; at < a.length; at++) squares += ((a[at] ?? 0) - (b[at] ?? 0)) ** 2;
  return 10 * Math.log10((255 ** 2 * 0.75 * a.length) / squares);
}

function keep(latest: Model | undefined): void {
  model?.free();
  model = latest;
  downloads.disabled = !latest;
}

async function run(signal: AbortSignal): Promise<void> {
  const training = await Training.start({ picture }, { device: await currentDevice() });
  try {
    // The first steps change the most, so they are shown more often.
    for (let milliseconds = 5, isOver = false; !isOver; milliseconds *= 1.3) {
      const progress = await training.advance({ milliseconds: Math.min(milliseconds, 1000) });
      const latest = await training.model();
      const { data, width } = await latest.render();
      if (signal.aborted) return await latest.free();
      keep(latest);
      pen(learned).putImageData(new ImageData(data, width), 0, 0);
      const ratio = psnr(data, picture.data);
      const fit = ratio === Infinity ? "exact" : `PSNR ${ratio.toFixed(1)} dB`;
      isOver = progress.isOver;
      status.textContent = `${isOver ? "Done at step" : "Step"} ${progress.steps} of ${progress.totalSteps}: ${fit}`;
      await nextFrame();
    }
  } finally {
    await training.free();
  }
}

export function stopPicture(): void {
  running?.abort();
  running = undefined;
  button("fit").textContent = "Fit";
}

async function fit(): Promise<void> {
  stopPicture();
  running = new AbortController();
  const { signal } = running;
  problem.replaceChildren();
  button("fit").textContent = "Stop";
  status.textContent = "Starting…";
  await run(signal).catch((error: unknown) => {
    if (signal.aborted) return;
    status.textContent = "Stopped.";
    showFailure(problem, error, fit);
  });
  if (!signal.aborted) stopPicture();
}

function show(image: ImageData): void {
  picture = image;
  for (const canvas of [source, learned]) {
    canvas.width = image.width;
    canvas.height = image.height;
  }
  pen(source).putImageData(image, 0, 0);
  keep(undefined);
}

function fitAnother(): void {
  show(generated(++generatedCount));
  fit();
}

/** A file's picture, reduced, on a white ground. */
async function decode(file: File): Promise<ImageData> {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
  const context = pen(Object.assign(create("canvas"), { width, height }));
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

async function take(file: File | undefined): Promise<void> {
  if (!file) return;
  try {
    show(await decode(file));
  } catch {
    return showProblem(
      problem,
      `This browser cannot read "${file.name}" as a picture. PNG and JPEG work.`,
      {
        "Choose another file": () => chooser.click(),
        "Take a generated picture": fitAnother,
      },
    );
  }
  await fit();
}

const ACTIONS: Record<string, () => unknown> = {
  fit: () => (running ? stopPicture() : fit()),
  generate: fitAnother,
  choose: () => chooser.click(),
  model: async () => download("picture.safetensors", (await model?.save()) ?? ""),
  wgsl: async () => download("picture.wgsl", (await model?.toWgsl())?.code ?? ""),
  grid: async () => download("picture.wgsl.bin", (await model?.toWgsl())?.parameters ?? ""),
};

show(generated(0));
for (const [name, act] of Object.entries(ACTIONS)) button(name).addEventListener("click", act);
chooser.addEventListener("change", () => {
  take(chooser.files?.[0]);
  chooser.value = "";
});
// A file that is dropped anywhere counts, or the browser would leave the page to show it.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  section.classList.add("is-target");
});
document.addEventListener("dragleave", () => section.classList.remove("is-target"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  section.classList.remove("is-target");
  section.scrollIntoView();
  take(event.dataTransfer?.files[0]);
});
onDeviceChange(() => running && fit());
