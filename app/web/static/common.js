// What every page needs. Text enters a page as text nodes, through `el`.
const config = JSON.parse(document.body.dataset.config);
const $ = (id) => document.getElementById(id);
const ENDED = ["completed", "gave_up", "failed", "cancelled"];
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// What outlives a reload. A frame may be denied storage, and then nothing does.
const memory = {};
function kept(name, ...value) {
  const key = `phasegate ${location.pathname} ${name}`;
  if (value.length) memory[key] = value[0];
  try {
    if (value.length) sessionStorage.setItem(key, value[0]);
    return sessionStorage.getItem(key) ?? "";
  } catch {
    return memory[key] ?? "";
  }
}

// Paths are relative, so the pages work under any prefix. The token travels only in a header.
const signature = {}; // Headers for every request.
async function request(path, { body, headers, signal, seconds, keepalive, signIn = [401] } = {}) {
  for (;;) {
    const token = kept("token");
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      signal: seconds ? AbortSignal.timeout(seconds * 1000) : signal,
      keepalive,
      headers: {
        ...headers,
        ...(body && { "Content-Type": "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
        ...signature,
      },
    });
    if (response.ok) return response;
    const { detail, polite } = await response.json().catch(() => ({}));
    // Where a host app signs people in, there is no token to ask for.
    if (!(config.tokens && signIn.includes(response.status))) {
      const error = new Error(detail ?? `The server answered ${response.status}.`);
      throw Object.assign(error, { status: response.status, polite });
    }
    await askForToken(Boolean(token));
  }
}

// Waits until a run has taken the command that `run` was the answer to. Throws if it never will.
async function taken({ id, command }) {
  while (command) {
    await sleep(1);
    const unlessOutage = (error) => (error.status < 500 ? Promise.reject(error) : null);
    const answer = await request(`runs/${id}/commands/${command}`, { seconds: 20 }).catch(unlessOutage);
    const { status, reason } = answer ? await answer.json() : {};
    if (reason) throw new Error(reason);
    if (status === "applied") return;
  }
}

let asking = null;
function askForToken(refused) {
  asking ??= new Promise((done) => {
    const input = el("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
    const dialog = el("dialog", { className: "panel", ariaLabel: "Sign in" },
      el("form", { method: "dialog" },
        refused && el("p", { className: "notice" }, "That token does not open this page."),
        el("label", {}, "Access token", input),
        el("button", {}, "Sign in")));
    dialog.onclose = () => {
      kept("token", input.checkValidity() ? input.value.trim() : "");
      dialog.remove();
      asking = null;
      done();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

function complain(error) {
  const offline = error instanceof TypeError;
  $("error").textContent = offline ? "The server cannot be reached." : (error?.message ?? "");
  $("error").hidden = !error;
}
