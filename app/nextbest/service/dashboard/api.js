// Talking to the service. Patient data travels only in POST bodies, and the key lives only here.

let key = null;
let keyBeingAsked = null;

/** An RFC 9457 problem, or a service that cannot be reached (status 0). */
export class Problem extends Error {
  constructor({ status, detail, errors = [] }) {
    super(detail);
    this.status = status;
    this.errors = errors;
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

export async function call(path, body, signal) {
  for (;;) {
    const sent = key;
    const response = await send(path, body, signal);
    if (response.status !== 401) return read(response);
    if (key === sent) await (keyBeingAsked ??= askForKey());
  }
}

/** One line of questions to a model, of which only the newest is ever answered. */
export class Latest {
  #model;
  #controller = new AbortController();

  constructor(info) {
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
      reply = await call(path, { ...this.#model, ...fields }, signal);
    } catch (problem) {
      if (!signal.aborted) onProblem(problem);
      return;
    }
    if (!signal.aborted) onReply(reply);
  }
}

async function send(path, body, signal) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  try {
    return await fetch(path, { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal });
  } catch {
    throw new Problem({ status: 0, detail: "The service cannot be reached." });
  }
}

async function read(response) {
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Problem({ detail: `The service gave no usable answer (${response.status}).`, ...body, status: response.status });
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
      [key, input.value, keyBeingAsked] = [input.value.trim(), "", null];
      dialog.close();
      resolve();
    };
  });
}
