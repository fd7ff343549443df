// The package's calls, on the CPU, and its files against the command's.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { init, load, openDevice, Training, train } from "../lib/index.js";
import { mlp, rows, trainHouses } from "./houses.js";

// Away from UTC, a date that is read on the wrong clock falls on another day.
process.env.TZ = "America/Los_Angeles";
await init(readFileSync(`${import.meta.dirname}/../wasm/wgpu_mlp_bg.wasm`));
const cwd = mkdtempSync(`${tmpdir()}/wgpu-mlp-`);
after(() => rmSync(cwd, { recursive: true }));

const xor = {
  inputs: new Float32Array([0, 0, 0, 1, 1, 0, 1, 1]),
  columns: 2,
  labels: [0, 1, 1, 0],
};

test("classes are learned, with progress, and a saved model answers alike", async () => {
  const seen = [];
  const onProgress = (progress) => void seen.push(progress);
  const model = await train(
    { ...xor, classes: ["same", "differ"] },
    { hidden: [16], steps: 2000, onProgress },
  );
  const answers = await model.predict(xor.inputs);
  assert.deepEqual(answers.labels, ["same", "differ", "differ", "same"]);
  assert.equal(answers.values.length, 8);
  assert.deepEqual([seen.at(-1).steps, seen.at(-1).isOver], [2000, true]);
  assert.deepEqual(await (await load(await model.save())).predict(xor.inputs), answers);
});

test("values are learned, and calls may overlap", async () => {
  const inputs = Float32Array.from({ length: 64 }, (_, at) => at / 64);
  const targets = [...inputs].flatMap((x) => [2 * x, 10 - x]);
  const model = await train({ inputs, columns: 1, targets }, { hidden: [64] });
  const [a, b] = await Promise.all([model.predict([0.25]), model.predict([0.5])]);
  assert.deepEqual(
    [...a.values, ...b.values].map((it) => Math.round(4 * it) / 4),
    [0.5, 9.75, 1, 9.5],
  );
});

test("the CPU's kernels match the reference, on ragged shapes", async () => {
  const cpu = await openDevice("cpu");
  for (const activation of ["relu", "gelu", "tanh"]) {
    for (const layers of [
      [301, 70, 45, 41],
      [3, 130, 1],
      [2, 9, 3],
    ]) {
      const workload = { layers, activation, batch: 141, loss: "mse", grid: layers[0] === 2 };
      const error = await cpu.gradientError(workload);
      assert.ok(error > 0 && error <= 1e-4, `${activation}, ${layers}: ${error}`);
    }
  }
});

test("a run can be cancelled, or finished early", async () => {
  const controller = new AbortController();
  const options = { epochs: 1e6, signal: controller.signal };
  setTimeout(() => controller.abort(), 0);
  await assert.rejects(train(xor, options), { name: "AbortError" });
  const training = await Training.start(xor, { epochs: 1e6 });
  assert.equal((await training.advance({ steps: 7 })).steps, 7);
  assert.equal((await training.finish()).classes.length, 2);
  await assert.rejects(training.advance(), /has ended/);
});

test("the command's table model answers plain objects, however their dates are given", async () => {
  trainHouses(cwd);
  const expected = mlp(cwd, "predict", "m.safetensors", "houses.csv").trim().split("\n").slice(1);
  const model = await load(readFileSync(`${cwd}/m.safetensors`));
  for (const spell of [String, (day) => new Date(day), (day) => new Date(`${day}T00:00`)]) {
    const { values } = await model.predict(rows.map((row) => ({ ...row, sold: spell(row.sold) })));
    assert.ok(expected.every((text, at) => Math.abs(values[at] - text) < 0.01));
  }
  assert.match((await model.predict([{ ...rows[1], town: "Derry" }])).notes[0], /town/);
  await assert.rejects(model.predict([{ rooms: 2, town: "Ayr" }]), /column "sold"/);
  await assert.rejects(model.predict([{ ...rows[1], rooms: "two" }]), /"rooms" holds/);
  await assert.rejects(model.predict([{ ...rows[1], sold: "05/06/2024" }]), /"sold" holds/);
});

test("bad input is refused with its cause", async () => {
  const refusals = [
    [() => train({ ...xor, labels: [0, 1, -1, 0] }), /label must be a whole number/],
    [() => train({ ...xor, labels: [0, 1] }), /4 .* 2/],
    [() => train({ ...xor, columns: 3 }), /3/],
    [
      () =>
        train({
          ...xor,
          inputs: [
            [0, 0],
            [1, 1],
          ],
        }),
      /flat array/,
    ],
    [() => train({ ...xor, inputs: [0, 0, 0, 1, 1, 0, 1, NaN] }), /NaN/],
    [() => train(xor, { epoch: 3 }), /unknown field `epoch`/],
    [() => train(xor, { learningRate: NaN }), /NaN/],
    [() => train(xor, { hidden: [1e4, 1e4] }), /parameters/],
    [() => load(new Uint8Array(100)), /not a safetensors file/],
  ];
  for (const [attempt, message] of refusals) {
    await assert.rejects(attempt, { name: "InputError", message });
  }
  await assert.rejects(train(xor, { device: "gpu" }), {
    name: "DeviceError",
    message: /no WebGPU/,
  });
});
