import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { clipboard, look, press, rows, signInAsOperator, tableClient, test } from "./page.js";

// The second test kills a node, which the third finds down.
test.describe.configure({ mode: "serial" });

const { LONG_TABLE, VICTIM } = process.env;

async function openTab(page, name) {
  await signInAsOperator(page);
  await page.getByRole("navigation", { name: "Cluster" }).getByRole("link", { name }).click();
}

const finding = (page, part, subject) => page.getByRole("list", { name: part }).getByRole("listitem").filter({ hasText: subject });

test("Protection shows the backup, the standby, the scrub and the consumers", async ({ page }) => {
  await openTab(page, "Protection");
  await expect(finding(page, "Backups", "Last backup")).toHaveText(/recentIt has the data as of [-\d]+ [:\d]+ UTC, .*s ago/);
  await expect(finding(page, "Standby", "Link")).toHaveText(/followingIts standby is \S+ The lag is .*s\./);
  // The standby holds the journal too, and must not pass for a second of these.
  await expect(finding(page, "Backups", "Continuous backup")).toHaveText([/followingIt has the changes up to/]);
  await expect(finding(page, "Scrub", "Replicas").first()).toContainText("agree2 of 2 ranges have a result from every replica.");
  await expect(finding(page, "Scrub", `Files of ${VICTIM}`)).toContainText("checkedThe last check ended");
  await expect(finding(page, "Feed consumers", "").first()).toContainText(`testaccount/${LONG_TABLE}/search-`);
  await expect(finding(page, "Feed consumers", "").first()).toContainText("past the history");
  await expect(finding(page, "Feed consumers", "")).toHaveCount(2);
  await look(page, "protection");

  await page.context().setOffline(true);
  await expect(page.getByRole("alert")).toContainText("This node did not answer. Below is what it said at");
  await expect(finding(page, "Backups", "Last backup")).toContainText("unknown");
});

test("Workload adds up the nodes, advises an index, and names a node that is down", async ({ page }) => {
  // Each node has had one of this shape over gRPC.
  await tableClient("Orders")
    .listEntities({ queryOptions: { filter: "Note eq 'secret over REST'" } })
    .next();
  await openTab(page, "Workload");
  const queries = rows(page, "Shapes of query");
  const byNote = queries.filter({ hasText: "Note eq ?" });
  const [requests, rowsRead, returned] = [3, 6, 7].map((column) => byNote.getByRole("cell").nth(column));
  await expect(requests).toHaveText("4");
  await expect(rowsRead).toHaveText("560");
  await expect(returned).toHaveText("0");
  // An aggregate of every entity has one result, but no index would spare it a row.
  const aggregate = queries.filter({ hasText: "Note ge ?" });
  await expect(aggregate.getByRole("cell").nth(7)).toHaveText("140");
  await expect(aggregate).not.toContainText("index");
  await expect(rows(page, "Accounts")).toContainText(["testaccount"]);
  await expect(rows(page, "Tables").filter({ hasText: "testaccount/Orders" })).toHaveCount(1);
  await expect(page.getByRole("list", { name: "Missing figures" })).toHaveCount(0);
  await expect(page.locator("body")).not.toContainText("secret");

  await page.getByLabel("Sort by").selectOption("failures");
  await expect(rows(page, "Tables").first()).toContainText(LONG_TABLE);
  await expect(queries.first()).toContainText(`This order needs an index:trestle index create ${LONG_TABLE} Total`);
  await expect(queries.first()).toContainText("2 invalid");

  await press(byNote, "Copy");
  execFileSync("sh", ["-c", `trestle() { TRESTLE_CONNECTION_STRING=$CONNECTION "$TRESTLE" "$@"; }; ${await clipboard(page)}`]);
  process.kill(Number(process.env.VICTIM_PID), "SIGKILL");
  await expect(page.getByRole("list", { name: "Missing figures" })).toHaveText(`Figures are missing from ${VICTIM}, which is down.`);
  await expect(requests).toHaveText("3");
  await expect(byNote).toContainText("It has the index on Note.");
  await look(page, "workload-down");
});

test("Protection vouches for no node that is down", async ({ page }) => {
  await openTab(page, "Protection");
  await expect(finding(page, "Scrub", `Files of ${VICTIM}`)).toContainText("unknownThe node is down.");
  await expect(finding(page, "Scrub", "Replicas").first()).toContainText("unknown0 of 2 ranges");
  await look(page, "protection-down");
});
