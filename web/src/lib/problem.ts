/** A failure worded for the user, with the way out where one is known. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly hint: string | null = null,
    /** The HTTP status, if the server was the one to refuse. */
    readonly status: number | null = null,
  ) {
    super(message);
  }

  /** True if asking again would get the same answer. */
  get final(): boolean {
    return this.status !== null && this.status < 500;
  }
}

export function toProblem(error: unknown): Problem {
  if (error instanceof Problem) return error;
  return new Problem(error instanceof Error ? error.message : String(error));
}
