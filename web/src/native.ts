/** Loading the WebAssembly module, and calling it. */

import instantiate, { type InitInput } from "../wasm/wgpu_mlp.js";

let loading: Promise<unknown> | undefined;
let lastCall: Promise<unknown> = Promise.resolve();

/**
 * Loads the WebAssembly module. The first use does so by itself, from beside this package. Call
 * this earlier to give another URL, or the bytes where there is no server.
 */
export async function init(source?: InitInput): Promise<void> {
  loading ??= instantiate(source && { module_or_path: source }).catch((cause: unknown) => {
    loading = undefined;
    throw cause;
  });
  await loading;
}

/** A trap, as when memory runs out, would otherwise leave the work's promise pending for ever. */
async function watchingForTraps<T>(work: () => T | Promise<T>): Promise<T> {
  const watch = new AbortController();
  const trap = new Promise<never>((_, reject) => {
    const check = ({ error }: ErrorEvent) =>
      error instanceof WebAssembly.RuntimeError && reject(error);
    globalThis.addEventListener?.("error", check, { signal: watch.signal });
  });
  try {
    return await Promise.race([work(), trap]);
  } finally {
    watch.abort();
  }
}

/** Runs `work` after all earlier calls, since Rust lends an object to one call at a time. */
export function call<T>(work: () => T | Promise<T>): Promise<T> {
  const result = lastCall.then(() => init()).then(() => watchingForTraps(work));
  lastCall = result.catch(() => {});
  return result;
}

/** An error with the name that the library gives to bad data and bad settings. */
export function inputError(message: string): Error {
  return Object.assign(new Error(message), { name: "InputError" });
}

/** JSON has no NaN or infinity, and would turn them into null, which means "not set". */
export function toJson(settings: object): string {
  return JSON.stringify(settings, (name, value: unknown) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw inputError(`${name} is ${value}`);
    }
    return value;
  });
}

/** WebAssembly would wrap a negative number around, and cut a fraction off. */
export function wholeNumber(value: unknown, name: string, least: number): number {
  if (typeof value !== "number" || value !== value >>> 0 || value < least) {
    throw inputError(`${name} must be a whole number of at least ${least}, not ${value}`);
  }
  return value;
}
