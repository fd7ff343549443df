/** The data sets of the first part. Both coordinates run from −1 to 1. */

export interface Point {
  x: number;
  y: number;
  label: number;
}

/** The network sees coordinates times this. On −1..1, a new tanh layer would be nearly linear. */
export const INPUT_SCALE = 5;
const COUNT = 400;

/** Numbers that spread evenly over 0..1, and are the same on every visit. */
const spread = (at: number, step: number) => (at * step) % 1;

function polar(radius: number, turns: number, label: number): Point {
  const angle = 2 * Math.PI * turns;
  return { x: radius * Math.cos(angle), y: radius * Math.sin(angle), label };
}

const SETS: Record<string, (a: number, b: number, label: number) => Point> = {
  spirals: (a, b, label) => polar(0.08 + 0.8 * a + 0.07 * b, 1.5 * a + label / 2, label),
  rings: (a, b, label) => polar(label ? 0.6 + 0.3 * a : 0.45 * Math.sqrt(a), b, label),
  corners: (a, b) => ({ x: 1.9 * a - 0.95, y: 1.9 * b - 0.95, label: Number(a > 0.5 !== b > 0.5) }),
};

/** A set by its name. One that is to be drawn starts empty. */
export function pointSet(name: string): Point[] {
  const make = SETS[name];
  if (!make) return [];
  return Array.from({ length: COUNT }, (_, at) =>
    make(spread(at, 0.3090169944), spread(at, Math.SQRT1_2), at % 2),
  );
}
