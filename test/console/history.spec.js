import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { dialog, fill, hold, look, openTable, press, rows, tableClient, test } from "./page.js";

const stock = tableClient("Stock");
const apple = { partitionKey: "fruit", rowKey: "apple" };
let moment;

test.beforeAll(async () => {
  await stock.upsertEntity({ ...apple, Count: 12, Origin: "Kent", ["Note".repeat(60)]: "crisp ".repeat(60) }, "Replace");
  await stock.upsertEntity({ partitionKey: "fruit", rowKey: "pear", Count: 3 });
  moment = (await stock.getEntity("fruit", "pear")).timestamp;
  await stock.upsertEntity({ ...apple, Count: 7, Origin: "Kent" }, "Replace");
  await stock.deleteEntity("fruit", "pear");
});

async function viewMoment(page) {
  await openTable(page, "Stock");
  await press(page, "History");
  await fill(page, "How long ago, or when in UTC", moment);
  await press(page, "View");
  await expect(page.getByRole("region", { name: "The past" })).toContainText("read-only");
}

const openFirst = (page) => rows(page, "Entities").first().getByRole("button").first().click();

test("an entity's versions say who changed what", async ({ page }) => {
  await openTable(page, "Stock");
  await openFirst(page);
  await press(page, "Versions");
  await expect(rows(page, "Changes")).toContainText([/update.*key\/1.*Count, (Note)+N…$/, /insert/]);
  await expect(rows(page, "Before and after")).toContainText([/Count12.*7/, /OriginKent.*Kent/, /Notecrisp.*–/]);
  await expect(page.locator("td.changed")).toHaveCount(2);
  await expect(page.locator("td.changed").first()).toBeInViewport({ ratio: 1 });
  await look(page, "versions");
  await page.getByRole("button", { name: "Show the insert" }).click();
  await expect(rows(page, "Before and after").first()).toContainText(/Count–12/);
});

test("a deleted entity is found by its keys, and leads to the table as it was just before", async ({ page }) => {
  await openTable(page, "Stock");
  await press(page, "History");
  await fill(dialog(page, "History"), "PartitionKey", "fruit");
  await fill(dialog(page, "History"), "RowKey", "pear");
  await look(page, "history");
  await press(page, "Versions");
  await expect(rows(page, "Changes")).toContainText([/delete/, /insert/]);
  await page.getByRole("link", { name: "View the table just before this" }).click();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await expect(rows(page, "Entities")).toContainText([/apple7/, /pear3/]);
});

test("a moment is in the address, is read-only, and is what is counted and exported", async ({ page }) => {
  await viewMoment(page);
  await page.reload();
  await expect(rows(page, "Entities")).toContainText([/apple.*12/, /pear/]);
  await page.getByLabel("Row fruit pear").check();
  await page.keyboard.press("Delete");
  await expect(page.getByRole("status")).toHaveText("1 selected");
  await expect(page.getByRole("button", { name: /^(Add entity|Import|Settings|Delete .*)$/ })).toHaveCount(0);
  await press(page, "Count all");
  await expect(page.getByText("2 in all")).toBeVisible();
  await look(page, "as-of");
  await fill(page, "Filter", "Count eq 3");
  await press(page, "Run");
  await expect(rows(page, "Entities")).toContainText([/pear/]);
  await press(page, "Export");
  await expect(page.getByRole("dialog")).toContainText("It will be as of");
  const download = page.waitForEvent("download");
  await press(page, "Download");
  expect(readFileSync(await (await download).path(), "utf8")).toContain('"pear"');
  await openFirst(page);
  await expect(rows(page, "The entity then").last()).toContainText("Count3");
  await expect(rows(page, "Changes")).toContainText([/delete/, /insert/]);
  await press(page, "Close");
  const release = await hold(page, "query");
  await page.getByRole("link", { name: "Back to the present" }).click();
  await expect(page.getByRole("status")).toHaveText("Reading…");
  await expect(rows(page, "Entities")).toHaveCount(0);
  release();
  await expect(page.getByText("No entity matches")).toBeVisible();
});

test("a restore goes on from the part that was lost", async ({ page }) => {
  const tokens = [];
  // So small a table has one part, so the first answer is made up.
  await page.route("**/restore", (route) => {
    const args = route.request().postDataJSON();
    tokens.push(args.from);
    if (tokens.length === 1) return route.fulfill({ json: { restored: 1000, next: "second" } });
    return tokens.length === 2 ? route.abort() : route.continue({ postData: { ...args, from: "" } });
  });
  await viewMoment(page);
  await press(page, "Restore");
  const restoring = dialog(page, "Restore Stock");
  await fill(restoring, "New table", "Before");
  await press(restoring, "Restore");
  await expect(restoring).toContainText(/1,000 entities restored so far.*did not answer/);
  await look(page, "restore");
  await press(restoring, "Resume");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Before");
  await expect(rows(page, "Entities")).toContainText([/apple.*12/, /pear/]);
  expect(tokens).toEqual(["", "second", "second"]);
});

test("an unfinished restore is resumed from the list of tables", async ({ page }) => {
  await page.route("**/restores", (route) =>
    route.fulfill({ json: [{ name: "Cut", source: "Stock", asOf: moment, filtered: false }] }),
  );
  await page.goto("#/data/devstoreaccount1");
  await expect(rows(page, "Unfinished restores")).toHaveCount(1);
  await look(page, "unfinished");
  await press(page, "Resume Cut");
  await press(page, "Resume");
  await expect(rows(page, "Entities")).toContainText([/apple.*12/, /pear/]);
});

test("live changes go on through a pause and a lost answer, are bounded, and stop with the page", async ({ page }) => {
  const till = tableClient("Till");
  const sell = (rowKey, Total) => till.upsertEntity({ partitionKey: "till", rowKey, Total });
  const [changes, status] = [rows(page, "Live changes"), page.getByRole("status")];
  await openTable(page, "Till");
  await press(page, "History");
  await page.getByRole("link", { name: "Watch changes live" }).click();
  await expect(status).toHaveText("Watching");
  await sell("a", 1);
  await expect(changes).toContainText([/insert.*a.*key\/1.*Total: 1/]);

  await press(page, "Pause");
  await sell("a", 2);
  await page.route("**/changes", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await press(page, "Resume");
  await expect(status).toHaveText("Trying again");
  await expect(changes).toContainText([/Total: 1 → 2/, /insert/]);
  await look(page, "live");

  await press(page, "Pause");
  const batch = Array.from({ length: 100 }, (_, i) => ["create", { partitionKey: "many", rowKey: `${i}` }]);
  await till.submitTransaction(batch);
  await sell("last", 3);
  await press(page, "Resume");
  await expect(page.getByRole("main")).toContainText("103 changes");
  await expect(changes).toHaveCount(100);
  await expect(changes.first()).toContainText("last");

  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(globalThis.document, "hidden", { value, configurable: true });
      globalThis.document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  /** Begins a wait for changes, and checks that leaving ends it. */
  const endsWith = async (leave) => {
    await press(page, "Pause");
    const asked = page.waitForRequest("**/changes");
    await press(page, "Resume");
    const request = await asked;
    await Promise.all([page.waitForEvent("requestfailed", (failed) => failed === request), leave()]);
  };
  await endsWith(() => hide(true));
  await hide(false);
  await endsWith(() => page.getByRole("link", { name: "Open the table" }).click());
});

test("a table without history says how to turn it on, and development reads the trail", async ({ page }) => {
  await openTable(page, "Plain");
  await press(page, "History");
  await expect(dialog(page, "History")).toContainText("trestle table set Plain --history 7d");
  await page.goto("#/changes/devstoreaccount1/Plain");
  await expect(page.getByRole("main")).toContainText(/Stopped.*keeps no history.*Settings/);
  await page.getByRole("link", { name: "Audit" }).click();
  await expect(rows(page, "Audit records").filter({ hasText: "Stock to Before" })).toContainText("developer");
});
