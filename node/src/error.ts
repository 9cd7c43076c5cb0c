import { printable } from "./text.js";

/** An error as the link writes it. */
export interface ErrorData {
  code: string;
  message: string;
  hint?: string | null | undefined;
}

/** A failure that gmcp or the game reported. `code` is stable, such as `LEASE_LOST`. */
export class GmcpError extends Error {
  override readonly name = "GmcpError";
  readonly code: string;
  readonly hint: string | undefined;

  constructor({ code, message, hint }: ErrorData, options?: { cause: unknown }) {
    super(printable(`${code}: ${message}${hint ? `\nhint: ${hint}` : ""}`), options);
    this.code = code;
    this.hint = hint ?? undefined;
  }
}

export function invalid(message: string, hint?: string): GmcpError {
  return new GmcpError({ code: "INVALID_PARAMS", message, hint });
}

/** Plain JavaScript can misspell an option, which must not pass for leaving it out. */
export function refuseOthers(others: object, known: string): void {
  const [name] = Object.keys(others);
  if (name !== undefined) throw invalid(`there is no option "${name}"`, `use ${known}`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function note(line: string): void {
  process.stderr.write(`gmcp: ${printable(line)}\n`);
}
