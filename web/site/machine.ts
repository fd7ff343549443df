/** The third part: the CPU against the GPU. */

import { causeOf, create, element, showProblem } from "./dom.js";
import type { Report, Result } from "./measure.js";
import { stopPicture } from "./picture.js";
import { pausePoints } from "./points.js";

/** The library's own tests allow this relative error. */
const TOLERANCE = 1e-4;

const run = element("machine-run", HTMLButtonElement);
const copy = element("machine-copy", HTMLButtonElement);
const status = element("machine-status", HTMLElement);
const problem = element("machine-problem", HTMLElement);
const rows = element("machine-rows", HTMLTableSectionElement);

let worker: Worker | undefined;
let report: Report = { results: [] };

const rounded = (value: number) => String(Number(value.toPrecision(3)));

function cells({ cpu, gpu, error }: Result): string[] {
  const verdict = (error: number) =>
    `${error.toExponential(0)} ${error <= TOLERANCE ? "ok" : "WRONG"}`;
  return [
    cpu && rounded(1000 * cpu),
    gpu && rounded(1000 * gpu),
    cpu && gpu && `${Number((cpu / gpu).toPrecision(2))}×`,
    error !== undefined && verdict(error),
  ].map((text) => text || "–");
}

function markdown(): string {
  const head = Array.from(document.querySelectorAll("#machine thead th"), (it) => it.textContent);
  const body = report.results.map((result) => [result.workload.name, ...cells(result)]);
  const table = [head, head.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |`);
  const facts = [`Browser: ${navigator.userAgent}`, `GPU: ${report.gpuName ?? "none"}`];
  return ["wgpu-mlp: one training step", ...facts, "", ...table, "", report.problem ?? ""].join(
    "\n",
  );
}

function stop(message: string): void {
  worker?.terminate();
  worker = undefined;
  run.textContent = "Measure";
  status.textContent = message;
}

function show(latest: Report): void {
  report = latest;
  const row = (result: Result) => {
    const { name = "", layers, batch } = result.workload;
    const head = create("th", name, create("small", `${layers.join("-")}, batch ${batch}`));
    return create("tr", head, ...cells(result).map((text) => create("td", text)));
  };
  rows.replaceChildren(...report.results.map(row));
  copy.disabled = !report.results.some((result) => result.cpu);
  status.textContent = `${report.doing}…`;
  if (report.problem) showProblem(problem, `${report.problem} The rest is still measured.`, {});
  if (!report.doing) stop(report.gpuName ? `Done, with ${report.gpuName}.` : "Done.");
}

function start(): void {
  pausePoints();
  stopPicture();
  problem.replaceChildren();
  run.textContent = "Stop";
  worker = new Worker(new URL("./measure.ts", import.meta.url), { type: "module" });
  worker.addEventListener("message", (event: MessageEvent<Report>) => show(event.data));
  worker.addEventListener("error", (event) => {
    stop("Stopped.");
    showProblem(problem, `Measuring failed: ${event.message ?? "its script did not load"}.`, {
      "Try again": start,
    });
  });
}

run.addEventListener("click", () => (worker ? stop("Stopped.") : start()));
copy.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(markdown());
    status.textContent = "Copied.";
  } catch (error) {
    showProblem(
      problem,
      `The clipboard is closed (${causeOf(error)}). Copy it from here:\n\n${markdown()}`,
      {},
    );
  }
});
