// The widget as an MCP App: JSON-RPC with the chat host, over postMessage.
const awaited = new Map();
let lastId = 0;

const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");

function ask(method, params) {
  post({ id: ++lastId, method, params });
  return new Promise((resolve, reject) => awaited.set(lastId, { resolve, reject }));
}

function take({ isError, content, _meta }) {
  const run = _meta?.["phasegate/run"];
  if (isError || !run) throw new Error(content?.[0]?.text ?? "The tool gave no result.");
  unsent = null;
  show(run);
}

const connection = {
  async say({ message: userGoal = "", action }, last) {
    const result = await ask("tools/call", {
      name: config.tool,
      arguments: {
        userGoal,
        ...(action && { action }),
        ...(last && { runId: last.id }),
        ...(!userGoal && !action && last?.command && { commandId: last.command }),
      },
      _meta: { progressToken: "widget" },
    });
    take(result);
    // The host's model did not make this call, and should know where things now stand.
    const { content, structuredContent } = result;
    ask("ui/update-model-context", { content, structuredContent }).catch(() => {});
  },
  check: (run) => connection.say({}, run),
};

function interrupt(error) {
  warn(error);
  unsent = null;
  draw();
}

const handlers = {
  "ping": () => {},
  "ui/resource-teardown": () => {},
  "ui/notifications/tool-input": (params) => {
    const text = String(params.arguments?.userGoal ?? "");
    unsent = text ? { text } : null;
    draw();
  },
  "ui/notifications/tool-result": take,
  "ui/notifications/tool-cancelled": () => interrupt(new Error("The request was cancelled.")),
  "ui/notifications/host-context-changed": ({ theme } = {}) => {
    if (theme) document.documentElement.dataset.theme = theme;
  },
  "notifications/progress": ({ progress, total, message }) => {
    drawStepper(runs.at(-1), { step: config.labels.length - total + progress, label: message });
  },
};

addEventListener("message", ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  const { id, method, params, result, error } = data;
  if (!method) {
    error ? awaited.get(id)?.reject(new Error(error.message)) : awaited.get(id)?.resolve(result);
    return awaited.delete(id);
  }
  const known = Object.hasOwn(handlers, method);
  try {
    if (known) handlers[method](params);
  } catch (error) {
    interrupt(error);
  }
  if (id === undefined) return;
  post(known ? { id, result: {} } : { id, error: { code: -32601, message: "Method not found" } });
});

// The sandbox opens no windows: the host does.
$("log").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link) return;
  event.preventDefault();
  ask("ui/open-link", { url: link.href }).catch(() => warn(new Error(`Open ${link.href}`)));
});

document.body.classList.add("app");
const { hostContext } = await ask("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "phasegate", version: "1" },
  appCapabilities: { availableDisplayModes: ["inline"] },
});
handlers["ui/notifications/host-context-changed"](hostContext);
post({ method: "ui/notifications/initialized", params: {} });
draw();
new ResizeObserver(() => {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  post({ method: "ui/notifications/size-changed", params: { height } });
}).observe(document.body);
