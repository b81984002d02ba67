import { expect } from "@playwright/test";
import { health, look, rows, test } from "./page.js";

test("a node's death and its recovery both show", async ({ page }) => {
  await page.goto("#/cluster");
  const victim = page.getByRole("listitem", { name: process.env.VICTIM });
  const ranges = page.getByRole("table", { name: "Ranges" });
  await expect(health(page)).toContainText("The cluster is healthy: 3 nodes, 4 ranges including the catalog");
  await expect(ranges.getByRole("rowheader")).toHaveText(["0 (catalog)", "1", "2", "3"]);
  await expect(ranges.getByText("leader", { exact: true })).toHaveCount(4);
  await expect(page.getByRole("figure", { name: "Requests" })).toContainText(/reads [1-9].*writes [1-9]/);
  await expect(page.getByRole("figure", { name: "Latency" })).toContainText(/p99 \d/);
  await expect(rows(page, "Hottest partitions").first()).toContainText("home");

  // The node is back in three seconds, so these are watched for together.
  process.kill(Number(process.env.VICTIM_PID), "SIGKILL");
  await Promise.all([
    expect(health(page)).toContainText("1 node down"),
    expect(victim).toContainText("down"),
    expect(ranges.getByText("down")).toHaveCount(4),
  ]);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/cluster-down.png`, fullPage: true });
  await expect(health(page)).toContainText("The cluster is healthy");
  const events = page.getByRole("table", { name: "Recent events" });
  await expect(events.getByRole("row").filter({ hasText: process.env.VICTIM }).filter({ hasText: "Started" })).toHaveCount(2);
  await expect(events).toContainText("Became the leader");
  await look(page, "cluster");

  await page.context().setOffline(true);
  await expect(health(page)).toContainText("This node does not answer.");
  await page.context().setOffline(false);
  await expect(health(page)).toContainText("The cluster is healthy");
});
