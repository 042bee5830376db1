// A chat on the official client, which throws if events come in a wrong order.
// Usage: node ag_ui_client.mjs FOLDER_WITH_NODE_MODULES URL TURNS_AS_JSON
import { createRequire } from "node:module";

const [folder, url, turns] = process.argv.slice(2);
const { HttpAgent } = createRequire(`${folder}/`)("@ag-ui/client");
const agent = new HttpAgent({ url });
const types = new Set();
for (const [place, turn] of JSON.parse(turns).entries()) {
  const answer = ({ id }) => ({ interruptId: id, status: "resolved", payload: turn });
  const resume = agent.pendingInterrupts.map(answer);
  if (!resume.length) agent.addMessage({ id: `m${place}`, role: "user", content: turn });
  await agent.runAgent({ resume }, { onEvent: ({ event }) => void types.add(event.type) });
}
console.log(JSON.stringify({ messages: agent.messages, types: [...types] }));
