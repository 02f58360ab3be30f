// Runs one `query()` of the Agent SDK with the program that is named, and prints its answer and its time.
import { query } from "@anthropic-ai/claude-agent-sdk";

const started = performance.now();
for await (const message of query({ prompt: "hi", options: { pathToClaudeCodeExecutable: process.argv[2], settingSources: [] } })) {
  if (message.type === "result") console.log(JSON.stringify({ answer: message.result, millis: performance.now() - started }));
}
