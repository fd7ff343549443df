// Headless Chromium, and a server for it. CHROMIUM names the program, if it is not `chromium`.

import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { preview } from "vite";

// A software adapter for WebGPU, which a canvas can share.
const WEBGPU = [
  "--enable-unsafe-webgpu",
  "--use-angle=swiftshader",
  "--enable-features=Vulkan",
  "--use-vulkan=swiftshader",
];

export function launch({ hasWebGpu }) {
  const executablePath = execFileSync("which", [process.env.CHROMIUM ?? "chromium"])
    .toString()
    .trim();
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", ...(hasWebGpu ? WEBGPU : ["--disable-gpu"])],
  });
}

/** Serves a folder below the root, as GitHub Pages does. */
export async function serve(outDir) {
  const settings = {
    configFile: false,
    logLevel: "error",
    appType: "mpa",
    base: "/site/",
    build: { outDir },
  };
  const server = await preview({ ...settings, preview: { port: 0, host: "127.0.0.1" } });
  return { url: server.resolvedUrls.local[0], close: () => server.close() };
}
