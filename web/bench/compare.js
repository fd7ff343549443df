// A training step beside TensorFlow.js, in one headless Chromium: node compare.js [cpu] [gpu]
//
// WebGPU is Chromium's software adapter here. The two take turns, three times, and medians count.

import { launch, serve } from "../tests/browser.js";

const ROUNDS = 3;
// Shapes that nothing was tuned for.
const OTHERS = [
  { name: "small", layers: [11, 50, 3], batch: 32, loss: "cross-entropy" },
  { name: "deep", layers: [100, 200, 200, 200, 7], batch: 500, loss: "mse" },
];

/** Runs in the page. Returns the seconds of a step. */
async function ours([device, workload]) {
  const { openDevice } = await import("../lib/index.js");
  return (await (await openDevice(device)).time(workload, 1.5)).step;
}

/** The same with TensorFlow.js's plain operations, which are faster than its `fit`. */
async function theirs([device, { layers, batch, loss }]) {
  await tf.setBackend(device === "gpu" ? "webgpu" : "wasm");
  const [inputs, outputs] = [layers[0], layers.at(-1)];
  const x = tf.randomUniform([batch, inputs], -1, 1);
  const y = tf.cast(tf.oneHot(tf.randomUniformInt([batch], 0, outputs), outputs), "float32");
  const network = layers.slice(1).map((width, at) => ({
    b: tf.variable(tf.randomNormal([layers[at], width], 0, Math.sqrt(2 / layers[at]))),
    bias: tf.variable(tf.zeros([width])),
    activation: at < layers.length - 2 ? "relu" : "linear",
  }));
  const measure = loss === "mse" ? tf.losses.meanSquaredError : tf.losses.softmaxCrossEntropy;
  const cost = () =>
    measure(
      y,
      network.reduce((a, layer) => tf.fused.matMul({ a, ...layer }), x),
    );
  const adam = tf.train.adam(0.001);
  const time = async (steps) => {
    const started = performance.now();
    for (let step = 0; step < steps; step++) adam.minimize(cost);
    await network[0].bias.data();
    return (performance.now() - started) / 1000 / steps;
  };
  await time(2);
  const steps = Math.ceil(0.5 / (await time(2)));
  return [await time(steps), await time(steps), await time(steps)].sort((a, b) => a - b)[1];
}

const site = await serve(`${import.meta.dirname}/..`);
const browser = await launch({ hasWebGpu: true });

async function inNewPage(work, argument) {
  const page = await browser.newPage();
  await page.goto(`${site.url}bench/index.html`);
  return page.evaluate(work, argument).finally(() => page.close());
}

const standard = await inNewPage(async () => (await import("../lib/index.js")).workloads());
const median = (values) => values.sort((a, b) => a - b)[Math.floor(values.length / 2)];
console.log(
  "| Device | Workload | wgpu-mlp, ms | TensorFlow.js, ms | Times faster |\n|---|---|---|---|---|",
);
for (const device of process.argv.length > 2 ? process.argv.slice(2) : ["cpu", "gpu"]) {
  // On a software adapter, one wide step of TensorFlow.js takes minutes.
  for (const workload of [...standard, ...OTHERS].filter(
    (it) => device === "cpu" || it.name !== "wide",
  )) {
    const times = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      times[0].push(await inNewPage(ours, [device, workload]));
      times[1].push(await inNewPage(theirs, [device, workload]));
    }
    const [own, peer] = times.map((each) => 1000 * median(each));
    const figures = [own, peer, peer / own].map((it) => Number(it.toPrecision(3)));
    console.log(`| ${[device, workload.name, ...figures].join(" | ")} |`);
  }
}
await browser.close();
await site.close();
