import { TableClient } from "@azure/data-tables";
import { expect } from "@playwright/test";
import { clipboard, dialog, fill, look, press, rows, test } from "./page.js";

const { ACCOUNT, KEY, TOKEN, AUDITORS_TOKEN, ADMINS_TOKEN } = process.env;

async function useToken(page, token) {
  await page.goto("");
  await fill(page, "Operator's token", token);
  await press(page, "Use token");
}

async function openKeys(page) {
  await page.getByRole("link", { name: "Accounts" }).first().click();
  await page.getByRole("link", { name: `Keys of ${ACCOUNT}` }).click();
}

/** Returns the status with which the account answers a read. */
const read = (connection) =>
  TableClient.fromConnectionString(connection, "Orders", { allowInsecureConnection: true })
    .getEntity("from-00000", "00000")
    .then(
      () => 200,
      (error) => error.statusCode,
    );

test("a plain token is told how to get one that may", async ({ page }) => {
  await useToken(page, TOKEN);
  await page.getByRole("link", { name: "Audit" }).click();
  await expect(page.getByRole("main")).toContainText("trestle cluster token --role auditor");
  await openKeys(page);
  await expect(page.getByRole("main")).toContainText("trestle cluster token --role admin");
  await expect(page.getByRole("table")).toHaveCount(0);
  await look(page, "keys-refused");
});

test("an admin makes a key, sees it once, and revokes it", async ({ page }) => {
  const name = "nightly-reports-for-the-accounts-office";
  await useToken(page, ADMINS_TOKEN);
  await openKeys(page);
  await press(page, "New key");
  await fill(page, "Name", name);
  await fill(page, "Only these tables", " , ");
  await press(page, "Create");
  await expect(page.getByRole("alert")).toContainText("Name the tables");
  await fill(page, "Only these tables", "Orders, Carts");
  await fill(page, "Expires", "2100-01-01");
  await press(page, "Create");
  await press(page, "Copy connection string");
  const connection = await clipboard(page);
  await look(page, "key-made");
  await press(page, "Close");
  expect(await read(connection)).toBe(200);
  await expect(rows(page, "Keys").last()).toContainText(/reader.*Orders, Carts.*2100-01-01 00:00:00/);
  await expect(page.locator("body")).not.toContainText("AccountKey");
  await look(page, "keys");
  await press(page, `Revoke ${name}`);
  await press(page, "Revoke key");
  await expect(rows(page, "Keys")).toHaveCount(2);
  expect(await read(connection)).toBe(403);
});

test("an owner's policy gives a SAS its terms, and ends it", async ({ page }) => {
  await page.goto(`#/data/${ACCOUNT}/Orders`);
  await fill(page, "Account", ACCOUNT);
  await fill(page, "Key or bearer token", KEY);
  await press(page, "Sign in");
  await press(page, "Policies");
  await press(page, "New policy");
  await fill(dialog(page, "New policy"), "Name", "partner");
  await fill(page, "Expiry", "30d");
  await press(page, "Save");
  await press(page, "Sign partner");
  await press(page, "Sign");
  await press(page, "Copy connection string");
  const connection = await clipboard(page);
  await press(dialog(page, "Shared access signature"), "Close");
  expect(await read(connection)).toBe(200);
  await look(page, "policies");
  await press(page, "Delete partner");
  await press(page, "Delete policy");
  await expect(dialog(page, "Access policies")).toContainText("has no policies");
  expect(await read(connection)).toBe(403);

  await page.goto(`#/keys/${ACCOUNT}`);
  await expect(page.getByRole("alert")).toContainText("which key/1 does not have");
});

test("an auditor reads the trail, the latest first, and can change no key", async ({ page }) => {
  await useToken(page, AUDITORS_TOKEN);
  await openKeys(page);
  await expect(rows(page, "Keys")).toHaveCount(2);
  await expect(page.getByRole("button", { name: "New key" })).toHaveCount(0);

  await page.getByRole("link", { name: "Audit" }).click();
  const records = rows(page, "Audit records");
  await expect(records.filter({ hasText: "revoke_key" })).toContainText("console-token");
  await look(page, "audit");
  await fill(page, "Table", "Orders");
  await fill(page, "Since", "1h");
  await press(page, "Show");
  await expect(records.first()).toContainText(/key\/1.*policy/);
  await expect(records.filter({ hasText: "revoke_key" })).toHaveCount(0);
  await press(page, "Next");
  await expect(records.last()).toContainText("create_table");

  // Only a backup's records are marked, and this cluster has none.
  await page.route("**/api/audit", async (route) => {
    const json = await (await route.fetch()).json();
    json.records[0].restored = true;
    await route.fulfill({ json });
  });
  await page.reload();
  await expect(records.last()).toContainText("create_table");
  await expect(records.getByText("restored", { exact: true })).toHaveCount(1);
});
