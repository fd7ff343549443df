/** A trained model: its answers, and its files. */

import * as native from "../wasm/wgpu_mlp.js";
import { floats, type Picture } from "./data.js";
import { type DeviceChoice, handleOf } from "./device.js";
import { call, inputError, wholeNumber } from "./native.js";
import { knownColumns, type Row } from "./rows.js";

export interface Predictions {
  /** Each row's likeliest class. It is empty for a model that has no classes. */
  labels: string[];
  /** Row after row: the probability of each of the model's classes, or each target's value. */
  values: Float64Array;
  /** What you should know of a table's values, such as categories that training never saw. */
  notes: string[];
}

export class Model {
  /** How many numbers the network takes for a row. */
  readonly inputs: number;
  /** The units of each layer. */
  readonly widths: number[];
  /** The names of the classes, if it has any. */
  readonly classes: string[];
  /** The columns that it uses, if it was trained on a table. */
  readonly columns: string[] | null;
  /** The size of the picture, if it was trained on one. */
  readonly picture: { width: number; height: number } | null;
  readonly #dates: string[];
  readonly #handle: native.Model;

  /** @internal */
  constructor(handle: native.Model) {
    const facts = JSON.parse(handle.describe());
    this.inputs = facts.inputs;
    this.widths = facts.widths;
    this.classes = facts.classes;
    this.columns = facts.columns;
    this.picture = facts.picture;
    this.#dates = facts.dates;
    this.#handle = handle;
  }

  /** A table's model takes objects. Any other takes its inputs, one row after another. */
  predict(rows: readonly Row[] | ArrayLike<number>): Promise<Predictions> {
    return call(async () => {
      const columns = this.columns && knownColumns(rows as Row[], this.columns, this.#dates);
      const data = columns
        ? native.Data.table(JSON.stringify(columns))
        : native.Data.inputs(floats(rows, "the inputs"), this.inputs);
      const answers = await this.#handle.predict(data);
      const labels = Array.from(answers.classes, (at) => this.classes[at] ?? String(at));
      const predictions = { labels, values: answers.numbers, notes: answers.notes };
      answers.free();
      return predictions;
    });
  }

  /** Each layer's outputs for some inputs, worked out on the CPU. Of an ensemble, the first member's. */
  activations(inputs: ArrayLike<number>): Promise<Float32Array[]> {
    return call(async () => {
      const all = await this.#handle.activations(floats(inputs, "the inputs"));
      let end = 0;
      return this.widths.map((width) => {
        const start = end;
        end += (width * inputs.length) / this.inputs;
        return all.subarray(start, end);
      });
    });
  }

  /** Draws the picture that it was trained on, at that size or another. */
  render(size = this.picture): Promise<Picture & { data: Uint8ClampedArray<ArrayBuffer> }> {
    return call(async () => {
      if (!size) throw inputError("the model was not trained on a picture");
      const width = wholeNumber(size.width, "width", 1);
      const height = wholeNumber(size.height, "height", 1);
      return {
        width,
        height,
        data: new Uint8ClampedArray(await this.#handle.render(width, height)),
      };
    });
  }

  /** The file that `load`, the `mlp` command and Python read. */
  save(): Promise<Uint8Array<ArrayBuffer>> {
    return call(() => this.#handle.save() as Uint8Array<ArrayBuffer>);
  }

  /** A WGSL function and, if the model has a grid, the storage buffer that the function reads. */
  toWgsl(): Promise<{ code: string; parameters?: Float32Array<ArrayBuffer> }> {
    return call(() => ({
      code: this.#handle.wgsl(),
      parameters: this.#handle.wgslParameters() as Float32Array<ArrayBuffer> | undefined,
    }));
  }

  /** Gives its memory back now, which garbage collection would do later. */
  free(): Promise<void> {
    return call(() => this.#handle.free());
  }
}

/** Opens a model's file. */
export function load(
  file: Uint8Array | ArrayBuffer,
  options: { device?: DeviceChoice } = {},
): Promise<Model> {
  return call(async () => {
    return new Model(native.Model.load(new Uint8Array(file), await handleOf(options.device)));
  });
}
