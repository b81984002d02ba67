import { expect } from "@playwright/test";
import { look, signInAsOperator, test } from "./page.js";

test("a node that has started without a quorum shows no list as empty", async ({ page }) => {
  await signInAsOperator(page);
  await page.getByRole("link", { name: "Accounts" }).click();
  await expect(page.getByRole("main")).toContainText("Unknown without a quorum");
  await expect(page.getByRole("table")).toHaveCount(0);
  await look(page, "accounts-unknown");
  await page.getByRole("link", { name: "Audit" }).click();
  await expect(page.getByRole("alert")).toContainText("Unknown without a quorum");
});
