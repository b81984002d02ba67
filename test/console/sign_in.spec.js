import { expect } from "@playwright/test";
import { clipboard, fill, look, press, test } from "./page.js";

const { SERVED_CONSOLE, ACCOUNT, KEY, TOKEN } = process.env;

test("an account's key shows its data, and not the cluster", async ({ page }) => {
  await page.goto(SERVED_CONSOLE);
  await fill(page, "Account", ACCOUNT);
  await fill(page, "Key", "d3Jvbmc=");
  await press(page, "Sign in");
  await expect(page.getByRole("alert")).toContainText("not a key");
  await look(page, "sign-in");
  await fill(page, "Key", KEY);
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
  await expect(page.getByLabel("Key")).toBeVisible();
});

test("an operator's token shows the cluster, and no data", async ({ page }) => {
  await page.goto(SERVED_CONSOLE);
  await fill(page, "Operator's token", TOKEN);
  await press(page, "Use token");
  await expect(page.getByRole("heading", { level: 1 })).toContainText("The cluster is healthy: 1 node");
  await page.getByRole("link", { name: "Accounts" }).click();
  await expect(page.getByRole("cell", { name: ACCOUNT })).toBeVisible();
  await page.goto(`${SERVED_CONSOLE}#/data/${ACCOUNT}`);
  await expect(page.getByRole("alert")).toContainText("needs a key");
});
