// The built site, driven as a visitor would.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { gzipSync } from "node:zlib";
import { launch, serve } from "./browser.js";
import { mlp } from "./houses.js";

const dist = `${import.meta.dirname}/../dist`;
const site = await serve(dist);
after(site.close);

/** Opens the page, and fails the test if it throws or asks another host for anything. */
async function visit(browser, context, viewport = { width: 1100, height: 900 }) {
  const page = await browser.newPage({
    viewport,
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const faults = [];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (it) => it.url().includes(site.url.slice(0, -5)) || faults.push(it.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.addInitScript(() => {
    const { requestDevice } = globalThis.GPUAdapter?.prototype ?? {};
    if (!requestDevice) return;
    GPUAdapter.prototype.requestDevice = async function (descriptor) {
      globalThis.lastDevice = await requestDevice.call(this, descriptor);
      return globalThis.lastDevice;
    };
  });
  await page.goto(site.url);
  await says(page, "#points-status", /epoch/i);
  return page;
}

async function says(page, selector, pattern) {
  return pattern.exec(await page.locator(selector, { hasText: pattern }).textContent());
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
const finalAccuracy = async (page) =>
  Number((await says(page, "#points-status", /Done.* (\d+)%/))[1]);

async function picked(page, label, option) {
  await page.getByLabel(label, { exact: false }).and(page.locator("select")).selectOption(option);
}

async function downloaded(page, name) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, name)]);
  return download.path();
}

test("the wasm is at most 900 KB gzipped", () => {
  const files = readdirSync(dist, { recursive: true }).filter((name) => name.endsWith(".wasm"));
  assert.equal(files.length, 1);
  const size = gzipSync(readFileSync(`${dist}/${files[0]}`)).length;
  assert.ok(size <= 900_000, `it is ${size} bytes`);
});

describe("without WebGPU", () => {
  let browser;
  before(async () => {
    browser = await launch({ hasWebGpu: false });
  });
  after(() => browser.close());

  test("spirals are learned on arrival, but not with no hidden layer or no activation", async (t) => {
    const page = await visit(browser, t);
    await says(page, "#device-status", /the CPU, since/);
    assert.ok((await finalAccuracy(page)) >= 99);
    assert.equal(await page.locator("#points-hidden canvas").count(), 32);
    await picked(page, "Activation", "None");
    assert.ok((await finalAccuracy(page)) < 70);
    await picked(page, "Activation", "Tanh");
    await picked(page, "Hidden layers", "0");
    assert.ok((await finalAccuracy(page)) < 70);
  });

  test("asking for the GPU is explained, and the CPU goes on", async (t) => {
    const page = await visit(browser, t);
    await picked(page, "Device", "gpu");
    await says(page, "#device-problem", /no WebGPU/);
    await says(page, "#points-status", /Epoch/);
    assert.equal(await page.inputValue("#device"), "cpu");
  });

  test("points can be drawn by keyboard and by mouse", async (t) => {
    const page = await visit(browser, t);
    await picked(page, "Data", "own");
    await says(page, "#points-status", /both colours/);
    await page.focus("#points-plane");
    for (const key of ["Enter", "Tab", "ArrowRight", "Shift+Tab", "ArrowUp", "Enter"]) {
      await page.keyboard.press(key);
    }
    await page.click("#points-plane", { position: { x: 20, y: 20 } });
    await says(page, "#points-status", /100% right/);
  });

  test("divergence is explained, with a way on", async (t) => {
    const page = await visit(browser, t);
    // Bounded activations keep the loss finite. With ReLU, that depends on the order of the rows.
    await picked(page, "Activation", "Tanh");
    await picked(page, "Optimizer", "SGD");
    await picked(page, "Learning rate", "100");
    await says(page, "#points-problem", /too large: it does worse than guessing/);
    await picked(page, "Activation", "None");
    await says(page, "#points-problem", /too large.*the loss/);
    await press(page, "Lower the learning rate");
    await says(page, "#points-status", /Epoch/);
  });

  test("a picture is fitted while the page keeps its turns, and the command opens its model", async (t) => {
    const page = await visit(browser, t);
    await page.setInputFiles("#picture-file", {
      name: "<b>.png",
      mimeType: "image/png",
      buffer: Buffer.from("no"),
    });
    await says(page, "#picture-problem", /cannot read "<b>.png"/);
    await press(page, "Pause");
    await page.setInputFiles(
      "#picture-file",
      `${import.meta.dirname}/../../docs/distance_field.png`,
    );
    await page.evaluate(() => {
      globalThis.turns = 0;
      setInterval(() => globalThis.turns++, 0);
    });
    assert.ok((await says(page, "#picture-status", /Done.* ([\d.]+) dB/))[1] > 35);
    assert.ok((await page.evaluate(() => globalThis.turns)) > 100);
    const model = await downloaded(page, "The model");
    assert.match(mlp(".", "inspect", model), /grid/);
    assert.match(
      readFileSync(await downloaded(page, "Its WGSL"), "utf8"),
      /fn mlp\(input: array<f32, 2>\)/,
    );
    assert.ok(readFileSync(await downloaded(page, "The grid that the WGSL reads")).length > 1e5);
  });

  test("the CPU alone is measured", async (t) => {
    const page = await visit(browser, t);
    await press(page, "Measure");
    await says(page, "#machine-rows tr:first-child td:nth-child(2)", /\d/);
    await says(page, "#machine-problem", /no WebGPU/);
  });

  for (const [name, width] of [
    ["wide", 1100],
    ["narrow", 340],
  ]) {
    test(`it fits a ${name} screen`, async (t) => {
      const page = await visit(browser, t, { width, height: 800 });
      await press(page, "Measure");
      await says(page, "#machine-rows", /wide/);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    });
  }
});

describe("on WebGPU", () => {
  let browser;
  before(async () => {
    browser = await launch({ hasWebGpu: true });
  });
  after(() => browser.close());

  test("it trains, and goes on after its device is lost", async (t) => {
    const page = await visit(browser, t);
    await picked(page, "Data", "Rings");
    await picked(page, "Device", "gpu");
    await says(page, "#device-status", /WebGPU/);
    await says(page, "#points-status", /Epoch.* 100% right/);
    await page.evaluate(() => globalThis.lastDevice.destroy());
    await says(page, "#points-problem", /GPU has failed/);
    await press(page, "Open it again");
    await says(page, "#points-status", /Epoch.* 100% right/);
    await press(page, "Pause");
    await press(page, "Fit");
    await says(page, "#picture-status", /PSNR [2-9]\d/);
  });

  test("the report holds the GPU to the reference, and can be copied", async (t) => {
    const page = await visit(browser, t);
    await press(page, "Measure");
    await says(page, "#machine-rows tr:nth-child(2)", /\d (ok|WRONG)/);
    await press(page, "Stop");
    await press(page, "Copy the report");
    await says(page, "#machine-status", /Copied/);
    const report = await page.evaluate(() => navigator.clipboard.readText());
    assert.match(report, /GPU: WebGPU.*\| tabular \|[^\n]* ok \|\n\| book \|[^\n]* ok \|/s);
  });
});
