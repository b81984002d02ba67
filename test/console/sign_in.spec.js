import { expect } from "@playwright/test";
import { clipboard, fill, health, look, press, signInAsOperator, test } from "./page.js";

const { ACCOUNT, KEY, TOKEN } = process.env;

test("an account's key shows its data, and not the cluster", async ({ page }) => {
  await page.goto("");
  await fill(page, "Account", ACCOUNT);
  await fill(page, "Key or bearer token", "d3Jvbmc=");
  await press(page, "Sign in");
  await expect(page.getByRole("alert")).toContainText("not a key");
  await look(page, "sign-in");
  await fill(page, "Key or bearer token", KEY);
  await press(page, "Sign in");
  await expect(page.getByText("This account has no tables yet.")).toBeVisible();
  await expect(page.getByRole("link", { name: "Cluster" })).toBeHidden();

  await press(page, "Connection string");
  await press(page, "Copy with the key");
  expect(await clipboard(page)).toContain(`AccountKey=${KEY};`);
  await expect(page.locator("body")).not.toContainText(KEY);
  await press(page, "Close");
  await press(page, "Sign out");
  await page.reload();
  await expect(page.getByLabel("Key or bearer token")).toBeVisible();
});

test("an operator's token shows the cluster, and no data", async ({ page }) => {
  await signInAsOperator(page);
  await expect(health(page)).toContainText("The cluster is healthy: 1 node");
  await page.getByRole("link", { name: "Accounts" }).click();
  await expect(page.getByRole("cell", { name: ACCOUNT, exact: true })).toBeVisible();
  await page.goto(`#/data/${ACCOUNT}`);
  await expect(page.getByRole("alert")).toContainText("needs a key");
});

// console_test.go then looks for both refusals in the node's log, and for neither secret.
test("a secret in the wrong field is refused", async ({ page }) => {
  await page.goto("");
  await fill(page, "Account", KEY);
  await fill(page, "Key or bearer token", TOKEN);
  await press(page, "Sign in");
  await fill(page, "Operator's token", KEY);
  await press(page, "Use token");
  await expect(page.getByRole("alert")).toContainText(["not a key", "not valid"]);
});
