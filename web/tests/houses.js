// A small table, and the command that trains on it. MLP_BINARY names the command.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";

export const mlp = (cwd, ...words) =>
  execFileSync(process.env.MLP_BINARY ?? "mlp", words, { cwd, stdio: "pipe" }).toString();

export const rows = Array.from({ length: 200 }, (_, at) => ({
  rooms: at % 11 === 0 ? null : 1 + (at % 6),
  town: ["Ayr", "Bath", "Cork"][at % 3],
  sold: new Date(Date.UTC(2024, 0, 1 + at)).toISOString().slice(0, 10),
  price: 100 * (at % 3) + 20 * (at % 6) + (at % 7) * 9.5,
}));

/** Writes houses.csv and its model, m.safetensors. */
export function trainHouses(folder) {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  writeFileSync(`${folder}/houses.csv`, lines.map((line) => `${line.join(",")}\n`).join(""));
  mlp(
    folder,
    ..."train houses.csv --target price --hidden 16 --epochs 20 --out m.safetensors".split(" "),
  );
}
