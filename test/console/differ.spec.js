import { expect } from "@playwright/test";
import { health, look, rows, signInAsOperator, test } from "./page.js";

test("a range whose replicas differ is named, with what each holds", async ({ page }) => {
  await signInAsOperator(page);
  await expect(health(page)).toContainText("The cluster is degraded: 1 range with replicas that differ");
  const range = rows(page, "Ranges").filter({ hasText: "replicas differ" });
  await expect(range).toHaveCount(1);
  await expect(range).toContainText(/(copy A, 10 entities.*){2}copy B, 10 entities/);
  await expect(page.getByText("Empty no directory")).toBeVisible();
  await look(page, "differ");
});
