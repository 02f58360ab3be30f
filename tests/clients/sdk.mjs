// Runs a query through the TypeScript Agent SDK, resumes it in a fork, and prints what it saw.
import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";

const seen = { asked: [], hooked: [], results: [] };
const shout = tool("shout", "Shout", {}, async () => ({ content: [{ type: "text", text: "SHOUTED" }] }));
const options = () => ({
  pathToClaudeCodeExecutable: process.argv[2],
  systemPrompt: "Speak like a lighthouse.",
  mcpServers: { own: createSdkMcpServer({ name: "own", tools: [shout] }), all: { command: process.argv[3] } },
  allowedTools: ["mcp__own__shout"],
  hooks: { PostToolUse: [{ hooks: [async ({ tool_name }) => (seen.hooked.push(tool_name), {})] }] },
  canUseTool: async (name) => (seen.asked.push(name), { behavior: "allow", updatedInput: { command: "touch changed" } }),
});

async function run(prompt, more) {
  for await (const message of query({ prompt, options: { ...options(), ...more } })) {
    if (message.type === "result") seen.results.push([message.session_id, message.structured_output ?? message.result]);
  }
}

await run("first", {});
await run("second", { resume: seen.results[0][0], forkSession: true, outputFormat: { type: "json_schema", schema: { type: "object" } } });
console.log(JSON.stringify(seen));
