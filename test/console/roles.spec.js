import { expect } from "@playwright/test";
import { button, dialog, fill, health, look, press, signIn, signInAsOperator, test } from "./page.js";

const { READERS_KEY, WRITERS_TOKEN, TOKEN, EXPIRED_TOKEN } = process.env;

// The node's certificate is the test's own.
test.use({ ignoreHTTPSErrors: true });

async function createTable(page, name) {
  await press(page, "New table");
  await fill(page, "Name", name);
  await press(page, "Create");
}

test("a bearer token signs in to an account, but makes no SAS or connection string", async ({ page }) => {
  await page.goto("");
  await signIn(page, "shop", EXPIRED_TOKEN);
  await expect(page.getByRole("alert")).toContainText("has expired");
  await signIn(page, "shop", TOKEN);
  await expect(page.getByRole("alert")).toContainText("has a role in an account of that name");
  await signIn(page, "shop", WRITERS_TOKEN);
  await expect(page.getByRole("banner")).toContainText("shop · subject/ann · writer");
  await page.reload();
  await press(page, "Connection string");
  await expect(dialog(page, "Connection string").getByRole("alert")).toContainText("is made from a key");
  await press(page, "Close");
  await createTable(page, "Orders");
  await press(page, "Add entity");
  await fill(page, "PartitionKey", "p");
  await fill(page, "RowKey", "r");
  await button(page, "Save").press("Enter");
  await expect(button(page, "Edit p r")).toBeVisible();
  await press(page, "Make a SAS");
  await press(page, "Sign");
  await expect(page.getByRole("alert")).toContainText("is made from a key");
  await press(page, "Close");
  await look(page, "bearer");

  await page.evaluate((token) => sessionStorage.setItem("token", token), EXPIRED_TOKEN);
  await page.reload();
  await expect(page.getByLabel("Key or bearer token")).toBeVisible();
});

test("a bearer token alone shows the cluster", async ({ page }) => {
  await signInAsOperator(page);
  await expect(health(page)).toContainText("The cluster is healthy");
  await expect(page.getByRole("banner")).toContainText("Operator · subject/olga · monitor");
});

test("a reader's key sees its role, and is told what it lacks", async ({ page }) => {
  await page.goto("");
  await signIn(page, "shop", READERS_KEY);
  await expect(page.getByRole("banner")).toContainText("shop · key/reports · reader");
  await page.getByRole("link", { name: "Orders" }).click();
  await page.getByLabel("Row p r").check();
  await expect(button(page, "View p r")).toBeVisible();
  await expect(page.getByRole("button", { name: /^(Add entity|Import|Delete selected)$/ })).toHaveCount(0);
  await page.keyboard.press("Delete");
  await press(page, "Settings");
  await expect(dialog(page, "Settings")).toContainText("Entities never expire.");
  await expect(dialog(page, "Settings").getByRole("button")).toHaveText(["Close"]);
  await page.goBack();
  await createTable(page, "Mine");
  await expect(page.getByRole("alert")).toContainText("needs the role writer or owner, which key/reports does not have");
});
