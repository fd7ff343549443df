/** Train and run multilayer perceptrons on WebGPU, or in WebAssembly where there is none. */

export type { Picture, TrainingData } from "./data.js";
export type { DeviceChoice, DeviceName, Timing, Workload } from "./device.js";
export { Device, openDevice, workloads } from "./device.js";
export type { Predictions } from "./model.js";
export { load, Model } from "./model.js";
export { init } from "./native.js";
export type { Activation, Loss, Options } from "./options.js";
export type { Row } from "./rows.js";
export type { Progress, TrainOptions } from "./training.js";
export { Training, train } from "./training.js";
