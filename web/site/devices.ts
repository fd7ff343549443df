/** The device that the page trains on, and what to do when it fails. */

import { type Device, type DeviceName, openDevice } from "../lib/index.js";
import { causeOf, element, showProblem } from "./dom.js";

const choice = element("device", HTMLSelectElement);
const status = element("device-status", HTMLElement);
const problem = element("device-problem", HTMLElement);
const listeners: (() => void)[] = [];
let opening: Promise<Device>;

async function open(name: DeviceName): Promise<Device> {
  problem.replaceChildren();
  const device = await openDevice(name).catch((error: unknown) => {
    if (name !== "gpu") throw error;
    const advice = "A current Chrome, Edge, Firefox or Safari has WebGPU, over https.";
    showProblem(
      problem,
      `The GPU cannot be used: ${causeOf(error)}. ${advice} The CPU goes on.`,
      {},
    );
    return openDevice("cpu");
  });
  choice.value = device.isGpu ? "gpu" : "cpu";
  const why = name === "auto" && !device.isGpu ? ", since this browser offers no hardware GPU" : "";
  status.textContent = `Training on ${device.isGpu ? device.name : "the CPU"}${why}.`;
  return device;
}

export function chooseDevice(name: DeviceName): void {
  opening = open(name);
  opening.catch((error: unknown) => {
    status.textContent = "";
    showProblem(problem, `The page cannot start: ${causeOf(error)}.`, {
      Reload: () => location.reload(),
    });
  });
  for (const listener of listeners) listener();
}

export function currentDevice(): Promise<Device> {
  return opening;
}

export function onDeviceChange(listener: () => void): void {
  listeners.push(listener);
}

/** Shows why a run has stopped, with the ways on that suit it. */
export function showFailure(box: HTMLElement, error: unknown, retry: () => void): void {
  if (!(error instanceof Error && error.name.startsWith("Device"))) {
    showProblem(box, `Training has stopped: ${causeOf(error)}.`, { "Try again": retry });
    return;
  }
  const retryOn = (name: DeviceName) => () => {
    chooseDevice(name);
    retry();
  };
  showProblem(box, `The GPU has failed: ${causeOf(error)}.`, {
    "Open it again": retryOn("gpu"),
    "Use the CPU": retryOn("cpu"),
  });
}

choice.addEventListener("change", () => chooseDevice(choice.value as DeviceName));
