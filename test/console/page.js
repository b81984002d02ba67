import { join } from "node:path";
import { TableClient } from "@azure/data-tables";
import { test as base, expect } from "@playwright/test";

/** Fails a test whose page throws, breaks its content security policy, or asks another origin for anything. */
export const test = base.extend({
  page: async ({ page, baseURL }, use) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(`a script showed ${dialog.message()}`));
    page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(baseURL) || (url.includes("?") && !url.includes("#"))) faults.push(`a request for ${url}`);
    });
    await use(page);
    expect(faults).toEqual([]);
  },
});

export const button = (within, name) => within.getByRole("button", { name, exact: true });

export const press = (within, name) => button(within, name).click();

export const fill = (within, label, text) => within.getByLabel(label, { exact: true }).fill(text);

export const dialog = (page, name) => page.getByRole("dialog", { name });

export const property = (page, name) => page.getByRole("group", { name, exact: true });

export const rows = (page, name) => page.getByRole("table", { name }).locator("tbody tr");

export const health = (page) => page.getByRole("heading", { level: 1 });

export const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

/** Another client of the development account. */
export const tableClient = (name) =>
  TableClient.fromConnectionString(process.env.CONNECTION, name, { allowInsecureConnection: true });

/** Holds the next call of a name back from the node. Returns how to let it go. */
export async function hold(page, name) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(`**/${name}`, (route) => released.then(() => route.continue()), { times: 1 });
  return release;
}

export async function signIn(within, account, credential) {
  await fill(within, "Account", account);
  await fill(within, "Key or bearer token", credential);
  await press(within, "Sign in");
}

export async function signInAsOperator(page) {
  await page.goto("");
  await fill(page, "Operator's token", process.env.TOKEN);
  await press(page, "Use token");
}

export async function openTable(page, name) {
  await page.goto(`#/data/devstoreaccount1/${name}`);
  await expect(page.getByRole("status")).toContainText("Plan");
}

/** Checks that the page fits a narrow window. With SCREENSHOTS set to a folder, it also saves each look there. */
export async function look(page, name) {
  const wide = page.viewportSize();
  const save = (look) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${look}.png`), fullPage: true });
  await save("light");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(16, 21, 24)");
  await save("dark");
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize({ width: 380, height: 760 });
  const overflow = () =>
    page.locator("html, dialog").evaluateAll((all) => Math.max(...all.map((box) => box.scrollWidth - box.clientWidth)));
  await expect.poll(overflow).toBe(0);
  await save("narrow");
  await page.setViewportSize(wide);
}

/** Has the Go test do something to the cluster. */
export async function step(name) {
  expect((await fetch(`${process.env.STEPS}/${name}`)).ok).toBe(true);
}
