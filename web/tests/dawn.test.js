// The kernels on Dawn, which is Chrome's WebGPU, against the f64 reference. Dawn needs a Vulkan
// driver with f16, such as lavapipe 26.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { create, globals } from "webgpu";
import { Device, init, openDevice, train, workloads } from "../lib/index.js";

const navigator = { gpu: create(["backend=vulkan", "enable-dawn-features=allow_unsafe_apis"]) };
// wgpu looks for WebGPU where a page has it.
Object.assign(globalThis, globals, { Window: Object });
Object.defineProperty(globalThis, "navigator", { value: navigator });
// Dawn's sets of features lack the iterator that a browser's have.
for (const kind of [globals.GPUSupportedFeatures, globals.WGSLLanguageFeatures]) {
  kind.prototype.values = function () {
    return Array.from(this).values();
  };
}
await init(readFileSync(`${import.meta.dirname}/../wasm/wgpu_mlp_bg.wasm`));

const ragged = { layers: [37, 70, 45, 41], batch: 141, loss: "cross-entropy", activation: "tanh" };
const field = { layers: [3, 64, 2], batch: 141, loss: "mse", activation: "gelu", grid: true };
const asHardware = (device, tile) => new Device(device.handle.asHardware(tile));
const standard = (await workloads()).slice(0, 3);

for (const [precision, tolerance] of [
  ["f32", 1e-4],
  ["f16", 1e-2],
]) {
  const gpu = await openDevice("gpu", { precision });
  const agrees = (name, device, workload) =>
    test(`${precision}: ${name}`, async () => {
      const error = await device.gradientError(workload);
      assert.ok(error > 0 && error <= tolerance, `the relative error is ${error}`);
    });

  agrees("this adapter's own tiles", gpu, ragged);
  agrees("a hash grid", asHardware(gpu), field);
  for (let tile = 0; gpu.handle.asHardware(tile); tile++) {
    agrees(`hardware's tile ${tile}`, asHardware(gpu, tile), ragged);
  }
  for (const workload of standard) {
    agrees(`${workload.name} as on hardware`, asHardware(gpu), {
      ...workload,
      activation: "tanh",
    });
  }
}

test("an ensemble trains as on the CPU", async () => {
  const inputs = Array.from({ length: 400 }, (_, at) => Math.sin(at * at));
  const data = { inputs, columns: 2, targets: inputs.filter((_, at) => at % 2) };
  const answers = async (device) => {
    const model = await train(data, { device, hidden: [32], folds: 3, epochs: 2 });
    return (await model.predict(inputs)).values;
  };
  const expected = await answers("cpu");
  const found = await answers(asHardware(await openDevice("gpu")));
  assert.ok(Math.max(...found.map((value, at) => Math.abs(value - expected[at]))) < 1e-3);
});
