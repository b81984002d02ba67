import { expect } from "@playwright/test";
import { health, look, rows, signInAsOperator, test } from "./page.js";

const signalMajority = (signal) => process.env.MAJORITY_PIDS.split(" ").forEach((pid) => process.kill(Number(pid), signal));

test("without a quorum an operator can sign in, see why, and see it return", async ({ page }) => {
  signalMajority("SIGSTOP");
  await signInAsOperator(page);
  await expect(health(page)).toContainText(/The cluster is unavailable: .* without a leader, 2 nodes down/);
  await expect(page.getByRole("list", { name: "Nodes" }).getByRole("listitem")).toContainText([
    /n0\s*up/,
    /n1\s*down/,
    /n2\s*down/,
  ]);
  await expect(rows(page, "Ranges")).toContainText(Array(4).fill(/no leader.*waiting\s*down\s*down/));
  await look(page, "no-quorum");
  await page.getByRole("link", { name: "Accounts" }).click();
  await expect(rows(page, "Accounts")).toContainText("unknown");

  await page.getByRole("link", { name: "Cluster" }).click();
  signalMajority("SIGCONT");
  await expect(health(page)).toContainText("The cluster is healthy: 3 nodes");
  await expect(rows(page, "Ranges").getByText("leader", { exact: true })).toHaveCount(4);
});
