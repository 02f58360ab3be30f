// Asks `qport mcp serve` for its tools and for a word through the official MCP client, and prints what it saw.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp", "serve"] }));
const { tools } = await client.listTools();
const { content } = await client.callTool({ name: "recall", arguments: { query: "heron" } });
await client.close();
console.log(JSON.stringify({ tools: tools.map(({ name }) => name), answer: content[0].text }));
