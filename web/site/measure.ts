/** The Worker that times the workloads, since one large step would hold up the page. */

import { type Device, openDevice, type Workload, workloads } from "../lib/index.js";

export interface Result {
  workload: Workload;
  /** Seconds a step. */
  cpu?: number;
  gpu?: number;
  error?: number;
}

export interface Report {
  results: Result[];
  gpuName?: string;
  /** What is being measured now. With nothing, the report is complete. */
  doing?: string;
  problem?: string;
}

const report: Report = { results: [] };

async function attempt<T>(doing: string, work: () => Promise<T>): Promise<T | undefined> {
  postMessage({ ...report, doing });
  return work().catch((error: Error) => {
    report.problem ??= `${doing} failed: ${error.message.split("\n")[0]}.`;
    return undefined;
  });
}

async function step(device: Device | undefined, workload: Workload): Promise<number | undefined> {
  const doing = `Timing ${workload.name} on the ${device?.isGpu ? "GPU" : "CPU"}`;
  return device && (await attempt(doing, () => device.time(workload)))?.step;
}

async function measure(): Promise<void> {
  const all = (await attempt("Loading", workloads)) ?? [];
  report.results = all.map((workload) => ({ workload }));
  const cpu = await attempt("Opening the CPU", () => openDevice("cpu"));
  const gpu = await attempt("Opening the GPU", () => openDevice("gpu"));
  report.gpuName = gpu?.name;
  for (const result of report.results) {
    const { workload } = result;
    result.cpu = await step(cpu, workload);
    result.gpu = await step(gpu, workload);
    result.error =
      gpu && (await attempt(`Checking ${workload.name}`, () => gpu.gradientError(workload)));
  }
  postMessage(report);
}

measure();
