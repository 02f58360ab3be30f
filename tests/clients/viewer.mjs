// Walks through the viewer in Chromium, and prints what went wrong. With a folder, it leaves a screenshot of each page there.
import { writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [, home, hostile, screenshots] = process.argv.slice(2);
const faults = [];
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  env: { ...process.env, PATH: "/usr/bin:/bin" },
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage();
page.on("console", (message) => faults.push(message.text()));
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push("a script ran") && dialog.dismiss());
page.on("request", (request) => request.url().startsWith(home) || faults.push(`it loaded ${request.url()}`));

const see = (text, within = "main") => page.locator(within, { hasText: text }).first().waitFor();
const press = async (...keys) => { for (const key of keys) await page.keyboard.press(key); };

async function tabTo(selector) {
  for (let presses = 0; presses < 200; presses++) {
    await press("Tab");
    if (await page.evaluate((wanted) => document.activeElement.matches(wanted), selector)) return;
  }
  throw new Error(`the keyboard does not reach ${selector}`);
}

async function inspect(name) {
  if (await page.locator("#planted, main script").count()) faults.push(`${name}: text has become markup`);
  const backgrounds = new Set();
  for (const [colorScheme, width] of [["dark", 375], ["light", 1100]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${name} is wider than ${width}`);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    if (screenshots) await page.screenshot({ path: `${screenshots}/${name}-${colorScheme}.png`, fullPage: true, caret: "initial" });
  }
  if (backgrounds.size < 2) faults.push(`${name} has one theme`);
}

await page.goto(home);
await see(hostile, ".sessions");
await inspect("list");

await press("/");
await page.keyboard.type(`${hostile} zebras`);
await press("Enter");
await see("zebra", ".snippet");
await inspect("search");

await tabTo(".sessions a");
await press("Enter");
await see(hostile, ".prompt");
await see("1 commit");
await see("1 subagent");
await page.locator("#end").scrollIntoViewIfNeeded();
await see("Changed");
await page.locator("details").evaluateAll((all) => all.forEach((one) => (one.open = true)));
await see(hostile, ".changes .added");
await inspect("session");
await page.locator("a.subagent").click();
await see("A subagent of");
await page.goBack();

await page.locator(".changes summary").click();
await page.locator(".files a").click();
await see(hostile, ".blame .written");
await inspect("blame");
await tabTo(".written p a");
await press("Enter");
await see("Turn 1", ".turn:target");

await page.goto(`${home}usage`);
await page.locator("svg rect").last().waitFor();
await inspect("usage");

await page.goto(home);
await page.locator("li", { hasText: "running" }).locator("a").click();
await tabTo(".call summary");
await press("Enter");
await see("(no result)", "details[open]");
await inspect("live");
writeFileSync("../go", "");
await see(`Finished ${hostile}`, ".answer");
await see(/^let go$/, "details[open] pre");
await see("Changed late");
await see("each of 2 requests", "header");
await inspect("live-ended");

await browser.close();
console.log(JSON.stringify(faults));
