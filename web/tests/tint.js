// Hands every WGSL file in a folder to Tint, Chrome's shader compiler, which is stricter than naga.
// It runs in Dawn, on a device that does nothing: node tint.js FOLDER

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "webgpu";

const folder = process.argv[2];
const gpu = create(["backend=null", "enable-dawn-features=allow_unsafe_apis"]);
const adapter = await gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16"] });

const counts = { passed: 0, failed: 0, skipped: 0 };
for (const name of readdirSync(folder).filter((name) => name.endsWith(".wgsl"))) {
  const code = readFileSync(join(folder, name), "utf8");
  // Cooperative matrices are wgpu's own extension, which Tint does not know.
  if (code.includes("enable wgpu_cooperative_matrix")) {
    counts.skipped++;
    continue;
  }
  device.pushErrorScope("validation");
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  const error = await device.popErrorScope();
  for (const { lineNum, type, message } of messages) {
    console.log(`${name}:${lineNum}: ${type}: ${message}`);
  }
  counts[error || messages.length > 0 ? "failed" : "passed"]++;
}
console.log(`tint: ${counts.passed} passed, ${counts.failed} failed, ${counts.skipped} skipped`);
process.exit(counts.failed > 0 || counts.passed === 0 ? 1 : 0);
