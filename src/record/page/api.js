/** Asking the console's server, whose methods are those of the link. */

/** @typedef {{holder: string, fence: number, left_ms: number, explicit: boolean}} Holding */
/**
 * @typedef {object} Row An instance, as `gmcp ls --json` has it.
 * @property {string} id
 * @property {string} name
 * @property {string} kind
 * @property {string} state
 * @property {string} [project]
 * @property {string} [host]
 * @property {string} [engine]
 * @property {string} [slot]
 * @property {string} [addon_version]
 * @property {string} [build]
 * @property {number} [seed]
 * @property {boolean} [stepped]
 * @property {boolean} [stale]
 * @property {boolean} [broken]
 * @property {boolean} [private]
 * @property {object} [pool]
 * @property {{first: string[]}} [start_errors]
 * @property {Holding | null} [lease]
 * @property {{command: string} | null} [mutation]
 * @property {{holder: string}[]} [queue]
 */
/** @typedef {{element: HTMLElement, update: () => Promise<string[] | undefined>, leave?: () => void}} View */

/** The server has answered, and said no. */
export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {string} method
 * @param {object} params
 * @param {AbortSignal} [signal]
 */
export async function post(method, params, signal) {
  const body = JSON.stringify({ method, params });
  const response = await fetch(location.pathname, { method: "POST", body, signal });
  if (!response.ok) throw new Refusal({ code: "HTTP", message: await response.text() });
  return response;
}

/**
 * @param {string} method
 * @param {object} [params]
 * @returns {Promise<any>} The result, with its `notices`.
 */
export async function ask(method, params = {}) {
  const { result, error, notices } = await (await post(method, params)).json();
  if (error) throw new Refusal(error);
  return { ...result, notices };
}

/**
 * A bystander's read, unless `lease` is given.
 * @param {string} instance
 * @param {string} command
 * @param {object} args
 * @param {string} [lease]
 */
export function call(instance, command, args, lease) {
  const limits = lease ? { lease } : { wait_ms: 0, timeout_ms: 3000 };
  return ask("call", { instance, command, args, ...limits });
}
