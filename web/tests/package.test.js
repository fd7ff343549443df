// What `npm pack` gives, in a fresh Vite project: the manual's snippets, on a page and in a Worker.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { build, createServer } from "vite";
import { launch, serve } from "./browser.js";
import { trainHouses } from "./houses.js";

const web = `${import.meta.dirname}/..`;
const root = mkdtempSync(`${tmpdir()}/wgpu-mlp-`);
const run = (program, ...words) => execFileSync(program, words, { cwd: root }).toString().trim();
const browser = await launch({ hasWebGpu: true });
after(() => browser.close().then(() => rmSync(root, { recursive: true })));

const manual = readFileSync(`${web}/../docs/browser.md`, "utf8");
const snippets = Array.from(manual.matchAll(/```ts\n(.*?)```/gs), (match) => match[1]);
const imports = snippets.map((_, at) => `await import("./snippet-${at}.js");\n`).join("");
const files = {
  ...Object.fromEntries(snippets.map((code, at) => [`snippet-${at}.ts`, code])),
  "package.json": '{ "type": "module" }',
  "index.html": '<script type="module" src="main.ts"></script>',
  "main.ts": `${imports}
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => document.body.append(data);
    export {};`,
  "worker.ts": `import { train } from "wgpu-mlp";
    const data = { inputs: [0, 1], columns: 1, labels: [0, 1], classes: ["low", "high"] };
    train(data, { device: "gpu", hidden: [], optimizer: "adam", learningRate: 0.5, steps: 30 })
      .then((model) => model.predict([1, 0]))
      .then(({ labels }) => postMessage(labels.join()), (error) => postMessage(String(error)));`,
};
for (const [name, text] of Object.entries(files)) writeFileSync(`${root}/${name}`, text);
run(
  "npm",
  "install",
  "--offline",
  "--no-audit",
  run("npm", "pack", "--silent", "--ignore-scripts", web),
);
mkdirSync(`${root}/public`);
trainHouses(`${root}/public`);

async function assertRuns(url) {
  const page = await browser.newPage();
  const fault = new Promise((_, reject) => page.on("pageerror", reject));
  await page.goto(url);
  const shown = page.locator("body", { hasText: /\w/ }).textContent({ timeout: 120_000 });
  assert.equal((await Promise.race([shown, fault])).trim(), "high,low");
}

test("its types accept the manual's snippets", () => {
  assert.ok(snippets.length >= 3);
  const flags = "--noEmit --strict --target esnext --module preserve".split(" ");
  assert.equal(run(`${web}/node_modules/.bin/tsc`, ...flags, "main.ts", "worker.ts"), "");
});

test("it runs in Vite's development server", async (t) => {
  const server = await createServer({
    root,
    logLevel: "warn",
    server: { port: 0, host: "127.0.0.1" },
  });
  t.after(() => server.close());
  await assertRuns((await server.listen()).resolvedUrls.local[0]);
});

test("it runs once Vite has built it", async (t) => {
  await build({ root, base: "./", logLevel: "warn" });
  const site = await serve(`${root}/dist`);
  t.after(site.close);
  await assertRuns(site.url);
});
