/** A failure worded for the user, with the way out where one is known. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly hint: string | null = null,
    /** The HTTP status, if the server was the one to refuse. */
    readonly status: number | null = null,
    /** The reasons that belong beside a form's fields, by name. */
    readonly fields: Partial<Record<string, string>> = {},
  ) {
    super(message);
  }

  static ofField(name: string, reason: string): Problem {
    return new Problem(reason, null, null, { [name]: reason });
  }

  /** False if the server, or the host behind it, is only away for now. */
  get final(): boolean {
    return this.status !== null && ![502, 503, 504].includes(this.status);
  }
}

export function toProblem(error: unknown): Problem {
  if (error instanceof Problem) return error;
  return new Problem(error instanceof Error ? error.message : String(error));
}
