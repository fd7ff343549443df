/** A picture with smooth areas and fine detail, for visitors who have none at hand. */

const SIDE = 256;
const ROUNDS = 96;
// Each of these gives a different Julia set.
const CONSTANTS = [
  [-0.8, 0.156],
  [0.285, 0.01],
  [-0.4, 0.6],
  [-0.7269, 0.1889],
  [0.355, 0.355],
];

export function generated(number: number): ImageData {
  const [real = 0, imaginary = 0] = CONSTANTS[number % CONSTANTS.length] ?? [];
  const image = new ImageData(SIDE, SIDE);
  for (let pixel = 0; pixel < SIDE * SIDE; pixel++) {
    let [x, y, round] = [
      (2.4 * (pixel % SIDE)) / SIDE - 1.2,
      (2.4 * Math.floor(pixel / SIDE)) / SIDE - 1.2,
      0,
    ];
    for (; round < ROUNDS && x * x + y * y < 256; round++) {
      [x, y] = [x * x - y * y + real, 2 * x * y + imaginary];
    }
    // The fraction of a round takes away the bands between whole counts.
    const depth = round < ROUNDS ? round + 3 - Math.log2(Math.log2(x * x + y * y)) : ROUNDS;
    const wave = (phase: number) => 128 + 120 * Math.cos(0.55 * Math.sqrt(depth) + phase + number);
    image.data.set([wave(2.4), wave(3.1), wave(3.9), 255], 4 * pixel);
  }
  return image;
}
