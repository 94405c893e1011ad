// Talking to the service. Patient data travels only in POST bodies, and the key lives only here.

const TIMEOUT_MS = 15_000;

let key = null;
let keyBeingAsked = null;

/** An RFC 9457 problem, or a service that cannot be reached (status 0). */
export class Problem extends Error {
  constructor({ status, detail, errors = [], warnings = [] }) {
    super(detail);
    this.status = status;
    this.errors = errors;
    this.warnings = warnings;
  }

  /** The faults under one field of the request, such as `instance`, by feature name. */
  faultsIn(field) {
    const faults = new Map();
    for (const { pointer, detail } of this.errors) {
      const [, first, name] = pointer.split("/");
      if (first === field && name !== undefined) faults.set(name.replaceAll("~1", "/").replaceAll("~0", "~"), detail);
    }
    return faults;
  }
}

export async function call(path, body, signal, timeout = TIMEOUT_MS) {
  for (;;) {
    const sent = key;
    const [response, reply] = await send(path, body, signal, timeout);
    if (response.ok && reply) return reply;
    const { status } = response;
    if (status !== 401) throw new Problem({ detail: `The service gave no usable answer (${status}).`, ...reply, status });
    if (key === sent) await (keyBeingAsked ??= askForKey());
  }
}

/** One line of questions to a model, of which only the newest is ever answered. */
export class Latest {
  #model;
  #controller = new AbortController();
  #timeout;

  constructor(info, timeout = TIMEOUT_MS) {
    this.#timeout = timeout;
    this.#model = { model: info.name, model_version: info.model_version };
  }

  cancel() {
    this.#controller.abort();
  }

  /** Calls `onReply` or `onProblem`, unless a newer question or `cancel` has come since. */
  async ask(path, fields, onReply, onProblem) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    let reply;
    try {
      reply = await call(path, { ...this.#model, ...fields }, signal, this.#timeout);
    } catch (problem) {
      // A slow model may need longer, and trying again must then be able to succeed.
      if (problem.status === 408) this.#timeout *= 2;
      if (!signal.aborted) onProblem(problem);
      return;
    }
    if (!signal.aborted) onReply(reply);
  }
}

/** The response, and its JSON or else null. */
async function send(path, body, signal, timeout) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const late = AbortSignal.timeout(timeout);
  const options = { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers };
  try {
    const response = await fetch(path, { ...options, signal: AbortSignal.any([late, signal ?? late]) });
    return [response, await response.json().catch(() => late.throwIfAborted())];
  } catch {
    if (late.aborted) throw new Problem({ status: 408, detail: `The service did not answer within ${timeout / 1000} seconds.` });
    throw new Problem({ status: 0, detail: "The service cannot be reached." });
  }
}

function askForKey() {
  const dialog = document.getElementById("key-dialog");
  const input = document.getElementById("key");
  document.getElementById("key-error").textContent = key ? "That key was not accepted." : "";
  dialog.onclose = () => keyBeingAsked && !dialog.open && dialog.showModal();
  dialog.showModal();
  return new Promise((resolve) => {
    input.form.onsubmit = (event) => {
      event.preventDefault();
      [key, input.value, keyBeingAsked] = [input.value.trim().replace(/^(authorization:\s*)?bearer\s+/i, ""), "", null];
      dialog.close();
      resolve();
    };
  });
}
