// Runs two turns through the official ACP client, with a restart between them, and prints what it saw.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const [qport, server] = process.argv.slice(2);
const place = { cwd: process.cwd(), mcpServers: [{ name: "all", command: server, args: [], env: [] }] };
const seen = { asked: [], text: "", replayed: "" };

async function withAgent(work) {
  const child = spawn(qport, ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const { agent } = acp
    .client({ name: "test" })
    .onRequest("session/request_permission", ({ params: { toolCall, options } }) => {
      seen.asked.push(toolCall.kind ?? "other");
      return { outcome: { outcome: "selected", optionId: options.find(({ kind }) => kind === "allow_once").optionId } };
    })
    .onNotification("session/update", ({ params: { update } }) => {
      if (update.sessionUpdate === "agent_message_chunk") seen.text += update.content.text;
      if (update.sessionUpdate === "user_message_chunk") seen.replayed += update.content.text;
    })
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
  await work(agent, (sessionId, text) => agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }));
  child.stdin.end();
  await once(child, "exit");
}

await withAgent(async (agent, say) => say((await agent.request("session/new", place)).sessionId, "first"));
await withAgent(async (agent, say) => {
  const [{ sessionId }] = (await agent.request("session/list", { cwd: place.cwd })).sessions;
  await agent.request("session/load", { sessionId, ...place });
  seen.last = await say(sessionId, "second");
});
console.log(JSON.stringify(seen));
