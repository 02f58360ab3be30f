// An MCP server of the official SDK's that wants OAuth. It signs qport in as a browser would, and runs turns.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { getOAuthProtectedResourceMetadataUrl, mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";

const seen = { refreshes: 0, client: "" };
const valid = new Set();

/** Each refresh token works once. */
class Provider extends DemoInMemoryAuthProvider {
  issue() {
    const tokens = { access_token: randomUUID(), refresh_token: randomUUID(), token_type: "bearer", expires_in: 3600 };
    valid.add(tokens.access_token);
    this.refreshToken = tokens.refresh_token;
    return tokens;
  }
  async exchangeAuthorizationCode(...args) {
    await super.exchangeAuthorizationCode(...args);
    return this.issue();
  }
  async exchangeRefreshToken(_, token) {
    if (token !== this.refreshToken) throw new Error("used before");
    seen.refreshes += 1;
    return this.issue();
  }
  async verifyAccessToken(token) {
    if (!valid.has(token)) throw new InvalidTokenError("unknown");
    return { token, clientId: "any", scopes: [], expiresAt: Date.now() / 1000 + 3600 };
  }
}

const app = express();
const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
const url = new URL(`http://127.0.0.1:${listener.address().port}/mcp`);
const provider = new Provider();
app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url }));
const guard = requireBearerAuth({ verifier: provider, resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(url) });
app.post("/mcp", guard, express.json(), async (request, response) => {
  seen.client = request.body.params?.clientInfo?.name ?? seen.client;
  const server = new McpServer({ name: "vault", version: "1" });
  server.registerTool("open", {}, () => ({ content: [{ type: "text", text: "OPENED" }] }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});

/** The tab of an earlier attempt comes back first. */
async function browse(address) {
  await fetch(`${new URL(address).searchParams.get("redirect_uri")}?code=old&state=old`);
  await fetch(address);
}

/** Returns what it has printed. It opens an address for signing in, if one is printed. */
async function qport(...args) {
  const child = spawn(process.argv[2], args, { stdio: ["ignore", "pipe", "pipe"] });
  let printed = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (printed += chunk));
  child.stderr.on("data", (chunk) => /http:\S+authorize\S+/.exec(chunk)?.forEach(browse));
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error(printed);
  return printed;
}

writeFileSync(".mcp.json", JSON.stringify({ mcpServers: { vault: { type: "http", url } } }));
await qport("trust", "--yes");
const turn = () => qport("bootstrap", "go", "--allowed-tools=mcp__vault");
seen.before = await qport("bootstrap", "hello");
await qport("mcp", "login", "vault");
await turn();
for (let round = 0; round < 2; round++) {
  valid.clear();
  await turn();
}
await qport("mcp", "logout", "vault");
await qport("bootstrap", "/mcp");
seen.after = await qport("bootstrap", "hello");
await qport("mcp", "login", "vault");
console.log(JSON.stringify(seen));
process.exit();
