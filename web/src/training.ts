/** Training: all in one call, or a little at a time. */

import * as native from "../wasm/wgpu_mlp.js";
import { type TrainingData, toNative } from "./data.js";
import { Device, handleOf } from "./device.js";
import { Model } from "./model.js";
import { call, inputError, toJson, wholeNumber } from "./native.js";
import { type Options, overrides } from "./options.js";

export interface Progress {
  steps: number;
  totalSteps: number;
  isOver: boolean;
  /** The epochs that have ended. The figures below are the last one's, and null before that. */
  epoch: number;
  loss: number | null;
  accuracy: number | null;
  validationLoss: number | null;
}

export interface TrainOptions extends Options {
  /** Called about 20 times a second, and at the end. */
  onProgress?: (progress: Progress) => void | Promise<void>;
  /** Stops the run. `train` then throws the signal's reason. */
  signal?: AbortSignal;
}

/** A run that you advance yourself, to draw the model as it learns or to keep it when you stop. */
export class Training {
  readonly device: Device;
  #handle: native.Fit | undefined;

  private constructor(handle: native.Fit) {
    this.#handle = handle;
    this.device = new Device(handle.device());
  }

  static async start(data: TrainingData, options: Options = {}): Promise<Training> {
    const { device, from, validation, ...rest } = options;
    const file = await from?.save();
    return call(async () => {
      const [rows, reading] = toNative(data);
      const settings = toJson({ ...reading, validation, overrides: overrides(rest) });
      return new Training(await native.Fit.start(rows, settings, await handleOf(device), file));
    });
  }

  /** Takes some steps, or trains for some time. The page gets its turns meanwhile. */
  advance(budget: { steps?: number; milliseconds?: number } = {}): Promise<Progress> {
    return call(async () => {
      const steps = budget.steps === undefined ? undefined : wholeNumber(budget.steps, "steps", 1);
      return JSON.parse(await this.#run().advance(steps, Math.max(0, budget.milliseconds ?? 50)));
    });
  }

  /** The model with the latest weights. The run can go on. */
  model(): Promise<Model> {
    return call(async () => new Model(await this.#run().model()));
  }

  /** Ends the run, early if need be, and gives its best model, with calibrated probabilities. */
  finish(): Promise<Model> {
    return call(async () => {
      const run = this.#run();
      this.#handle = undefined;
      return new Model(await run.finish());
    });
  }

  /** Ends the run with no model, and gives its memory back. */
  free(): Promise<void> {
    return call(() => {
      this.#handle?.free();
      this.#handle = undefined;
    });
  }

  #run(): native.Fit {
    if (!this.#handle) throw inputError("this run has ended");
    return this.#handle;
  }
}

/** Trains a model, as `mlp train` does. */
export async function train(data: TrainingData, options: TrainOptions = {}): Promise<Model> {
  const { onProgress, signal, ...rest } = options;
  signal?.throwIfAborted();
  const training = await Training.start(data, rest);
  try {
    for (;;) {
      const progress = await training.advance();
      await onProgress?.(progress);
      signal?.throwIfAborted();
      if (progress.isOver) return await training.finish();
    }
  } finally {
    await training.free();
  }
}
