/** Typed arrays and pictures as the library's data. */

import * as native from "../wasm/wgpu_mlp.js";
import { inputError, wholeNumber } from "./native.js";

/** RGBA pixels, such as a canvas's `ImageData`. */
export interface Picture {
  width: number;
  height: number;
  data: Uint8ClampedArray<ArrayBuffer> | Uint8Array<ArrayBuffer>;
}

/** `columns` numbers for each row, one row after another. */
interface Inputs {
  inputs: ArrayLike<number>;
  columns: number;
}

export type TrainingData =
  /** Each row's class is a number from 0. `classes` gives them names. */
  | (Inputs & { labels: ArrayLike<number>; classes?: string[] })
  /** Each row has one target value, or several. */
  | (Inputs & { targets: ArrayLike<number> })
  | { picture: Picture };

export function floats(values: ArrayLike<unknown>, name: string): Float32Array {
  if (values instanceof Float32Array) return values;
  if (typeof values?.length !== "number") throw inputError(`${name} must be an array of numbers`);
  return Float32Array.from(values, (value, at) => {
    if (typeof value === "number") return value;
    throw inputError(`${name} must be one flat array of numbers, but item ${at} is not a number`);
  });
}

/** The data, and the settings that say how to read it. */
export function toNative(data: TrainingData): [native.Data, object] {
  if ("picture" in data) {
    const { width, height, data: pixels } = data.picture;
    const bytes = new Uint8Array(pixels.buffer, pixels.byteOffset, pixels.byteLength);
    return [native.Data.picture(width, height, bytes), {}];
  }
  const inputs = floats(data.inputs, "inputs");
  const columns = wholeNumber(data.columns, "columns", 1);
  if ("labels" in data) {
    const labels = Uint32Array.from(data.labels, (label) => wholeNumber(label, "a label", 0));
    const settings = { task: "classification", classes: data.classes };
    return [native.Data.classes(inputs, columns, labels), settings];
  }
  const targets = floats(data.targets, "targets");
  const outputs = Math.max(1, Math.round((targets.length * columns) / inputs.length));
  return [native.Data.values(inputs, columns, targets, outputs), { task: "regression" }];
}
