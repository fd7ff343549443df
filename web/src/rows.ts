/** Plain objects as typed columns. */

import { inputError } from "./native.js";

type Cell = number | string | boolean | bigint | Date | null | undefined;
/** A row of a table. null, undefined, NaN and "" are missing values. */
export type Row = Readonly<Record<string, Cell>>;
type Column = [name: string, cells: Partial<Record<"numbers" | "dates" | "categories", unknown[]>>];

const DAY = 86_400_000;
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(?:Z|[+-][\d:]+)?)?$/;

const isNumber = (cell: Cell) => typeof cell === "number" || typeof cell === "bigint";

/** A column's cells, with null for each missing value. */
function cellsOf(rows: readonly Row[], name: string): Cell[] {
  if (!rows.some((row) => name in row)) {
    throw inputError(`no row has the column "${name}"; give null for a missing value`);
  }
  return rows.map(({ [name]: cell = null }, at) => {
    const isOther = typeof cell === "object" && cell !== null && !(cell instanceof Date);
    if (isOther || cell === Infinity || cell === -Infinity) {
      throw inputError(`row ${at}: "${name}" is neither a finite number, text nor a date`);
    }
    return cell === "" || Number.isNaN(cell) ? null : cell;
  });
}

/** Days since 1970 on the local clock, as the command reads a date. */
function days(cell: Cell, name: string): number {
  const [, day, time = "00:00"] = ISO_DATE.exec(String(cell)) ?? [];
  let moment = Date.parse(`${day}T${time}Z`);
  if (cell instanceof Date) {
    // `new Date("2024-05-01")` is midnight in UTC, and means that day in every time zone.
    const isWholeDay = cell.getTime() % DAY === 0;
    moment = cell.getTime() - (isWholeDay ? 0 : cell.getTimezoneOffset() * 60_000);
  }
  if (!(cell instanceof Date || day) || Number.isNaN(moment)) {
    throw inputError(`"${name}" holds ${cell}, which is neither a Date nor like 2024-05-31`);
  }
  return moment / DAY;
}

function column(name: string, cells: Cell[], holdsDates: boolean): Column {
  const each = (convert: (cell: Cell) => unknown) =>
    cells.map((cell) => (cell === null ? null : convert(cell)));
  if (holdsDates) return [name, { dates: each((cell) => days(cell, name)) }];
  const holdsNumbers = cells.every((cell) => cell === null || isNumber(cell));
  return [name, holdsNumbers ? { numbers: each(Number) } : { categories: each(String) }];
}

/** The columns that a model uses. */
export function knownColumns(rows: readonly Row[], names: string[], dates: string[]): Column[] {
  if (!Array.isArray(rows) || rows.some((row) => typeof row !== "object" || row === null)) {
    throw inputError("this model takes an array of objects, one for each row");
  }
  return names.map((name) => column(name, cellsOf(rows, name), dates.includes(name)));
}
