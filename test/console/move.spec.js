import { expect } from "@playwright/test";
import { health, look, rows, signInAsOperator, test } from "./page.js";

test("a move in progress shows in the map and the events", async ({ page }) => {
  await signInAsOperator(page);
  await expect(page.getByRole("listitem", { name: "n0" })).toContainText("draining");
  const moving = rows(page, "Ranges").filter({ has: page.getByRole("rowheader", { name: "1", exact: true }) });
  await expect(moving.getByRole("cell")).toHaveText([/MiB/, /\/s/, "leader", "joining"]);
  await expect(rows(page, "Recent events").filter({ hasText: "Began to copy range 1" })).toContainText("n1");
  await expect(health(page)).toContainText("The cluster is healthy: 2 nodes");
  await look(page, "move");
});
