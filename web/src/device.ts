/** Where a network runs, and how fast and how exactly it does so there. */

import * as native from "../wasm/wgpu_mlp.js";
import { call, toJson } from "./native.js";
import type { Activation, Loss } from "./options.js";

/** "auto" is a hardware GPU if there is one, and the CPU if not. "gpu" takes a software one too. */
export type DeviceName = "auto" | "gpu" | "cpu";
export type DeviceChoice = Device | DeviceName;

/** A training step to measure. */
export interface Workload {
  name?: string;
  /** The widths, from the inputs to the outputs. */
  layers: number[];
  batch: number;
  loss: Loss;
  activation?: Activation;
  /** Whether the inputs go through a hash grid. */
  grid?: boolean;
}

/** In seconds. */
export interface Timing {
  /** From nothing to the end of the first step, which compiles the shaders. */
  first: number;
  step: number;
}

export class Device {
  readonly name: string;
  readonly isGpu: boolean;
  /** @internal */
  readonly handle: native.Device;

  /** @internal */
  constructor(handle: native.Device) {
    this.handle = handle;
    this.name = handle.name();
    this.isGpu = handle.isGpu();
  }

  /** Times training steps on random rows, for about this many seconds. */
  time(workload: Workload, seconds = 1): Promise<Timing> {
    return call(async () => JSON.parse(await this.handle.time(toJson(workload), seconds)));
  }

  /** The relative error of a gradient against the f64 reference, in the tensor where it is largest. */
  gradientError(workload: Workload): Promise<number> {
    return call(() => this.handle.gradientError(toJson(workload)));
  }
}

/** Opens a device, which keeps its compiled shaders from one run to the next. */
export function openDevice(
  name: DeviceName = "auto",
  options: { precision?: "f32" | "f16" } = {},
): Promise<Device> {
  return call(async () => new Device(await native.Device.open(toJson({ ...options, name }))));
}

/** The benchmark's workloads. */
export function workloads(): Promise<Workload[]> {
  return call(() => JSON.parse(native.workloads()));
}

/** @internal A handle for a call to use up, or none if the job should choose. */
export async function handleOf(device: DeviceChoice = "auto"): Promise<native.Device | undefined> {
  if (typeof device !== "string") return device.handle.share();
  return device === "auto" ? undefined : native.Device.open(toJson({ name: device }));
}
