// Runs a turn through a TLS front that takes X25519MLKEM768 alone. The key exchange is then checked against OpenSSL's.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createServer } from "node:tls";

const mock = new URL(process.env.ANTHROPIC_BASE_URL);
const settings = { cert: readFileSync("../cert.pem"), key: readFileSync("../key.pem"), ecdhCurve: "X25519MLKEM768", minVersion: "TLSv1.3" };
const front = createServer(settings, (client) => client.on("error", () => {}).pipe(connect(mock.port, mock.hostname)).pipe(client));
front.listen(0, "127.0.0.1", () => {
  const env = { ...process.env, ANTHROPIC_BASE_URL: `https://127.0.0.1:${front.address().port}` };
  spawn(process.argv[2], ["bootstrap", "hi"], { env, stdio: "inherit" }).on("exit", process.exit);
});
