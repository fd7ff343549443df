/** The settings of a run. They are the command's flags, and what is left out comes from its recipe. */

import type { DeviceChoice } from "./device.js";
import type { Model } from "./model.js";

export type Activation =
  "identity" | "relu" | "leaky-relu" | "sigmoid" | "tanh" | "gelu" | "silu" | "softplus" | "sine";

export type Loss =
  "cross-entropy" | "binary-cross-entropy" | "mse" | "l1" | "huber" | "relative-l2";

export interface Options {
  /** "auto", the default, leaves a small job on the CPU. */
  device?: DeviceChoice;
  /** A model to go on training. */
  from?: Model;
  /** The widths of the hidden layers. With none, the model is linear. */
  hidden?: number[];
  /** One for all hidden layers, or one for each. */
  activation?: Activation | Activation[];
  outputActivation?: Activation;
  /** A hash grid on the first inputs. A picture gets one by default. */
  grid?: {
    dimensions?: number;
    levels?: number;
    features?: number;
    log2Entries?: number;
    coarsest?: number;
    finest?: number;
  };
  /** Octaves of a frequency encoding of the inputs. */
  frequencies?: number;
  /** How many networks train together, each leaving out a fold. */
  folds?: number;
  /** The share of the rows that is set aside to pick the best epoch. */
  validation?: number;
  loss?: Loss;
  /** Naming one gives the textbook run: a constant rate, and nothing that is not asked for. */
  optimizer?: "sgd" | "adam" | "adamw";
  learningRate?: number;
  schedule?: "constant" | "cosine" | "one-cycle";
  batch?: number;
  epochs?: number;
  /** In place of `epochs`. */
  steps?: number;
  /** Stops after this many epochs with no gain. */
  patience?: number;
  momentum?: number;
  weightDecay?: number;
  l2?: number;
  /** One rate for all hidden layers, or one for each. */
  dropout?: number | number[];
  clip?: number;
  classWeights?: "balanced" | number[];
  seed?: number;
}

function snakeCase(settings: object): object {
  const rename = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [rename(name), value]));
}

/** As the fields of the library's `Overrides`, which refuses any that it does not know. */
export function overrides(options: Omit<Options, "device" | "from" | "validation">): object {
  const { activation = [], dropout, grid, ...rest } = options;
  return {
    ...snakeCase(rest),
    activations: [activation].flat(),
    dropout: dropout === undefined ? undefined : [dropout].flat(),
    grid: grid && snakeCase(grid),
  };
}
