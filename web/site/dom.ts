/** Small helpers for the page's elements. */

export function element<T extends HTMLElement>(id: string, kind: new () => T): T {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} "${id}"`);
  return found;
}

export function create<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function pen(canvas: HTMLCanvasElement): CanvasRenderingContext2D {
  // A canvas that is kept in memory does not depend on the GPU, which may be busy or lost.
  return canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
}

/** Waits for the next frame, which does not come while the tab is hidden. */
export function nextFrame(): Promise<number> {
  return new Promise(requestAnimationFrame);
}

export function download(name: string, content: BlobPart): void {
  const link = create("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Fills a part's box for problems with a message, and a button for each way on. */
export function showProblem(
  box: HTMLElement,
  message: string,
  ways: Record<string, () => void>,
): void {
  const buttons = Object.entries(ways).map(([label, act]) => {
    const button = create("button", label);
    button.addEventListener("click", () => {
      box.replaceChildren();
      act();
    });
    return button;
  });
  box.replaceChildren(create("p", message), ...buttons);
}

/** The cause of an error, less the library's advice to programmers. */
export function causeOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).split("\n")[0] ?? "";
}
