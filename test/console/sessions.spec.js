import { execFileSync } from "node:child_process";
import { expect } from "@playwright/test";
import { dialog, fill, look, press, property, rows, signIn, test } from "./page.js";

const { ACCOUNT, PIDS, TRESTLE } = process.env;
const [shown, ...others] = PIDS.split(" ").map(Number);
const signal = (name, ...pids) => pids.forEach((pid) => process.kill(pid, name));

const trestle = (...args) => execFileSync(TRESTLE, args, { encoding: "utf8" }).trim();
const keyIn = (connection) => connection.match(/AccountKey=([^;]+)/)[1];
const keyOf = (name) => trestle("account", "keys", name, "--key", "1");
const rotate = () => keyIn(trestle("account", "rotate", ACCOUNT, "--key", "1", "--yes"));
const makeKey = (name, ...flags) => keyIn(trestle("key", "create", ACCOUNT, name, "--role", "writer", ...flags));

test.afterEach(() => signal("SIGCONT", shown, ...others));

async function openSalaries(page, key = keyOf(ACCOUNT)) {
  await page.goto(`#/data/${ACCOUNT}/Salaries`);
  await signIn(page, ACCOUNT, key);
  await expect(rows(page, "Entities").first()).toContainText("private");
}

async function expectFreshStart(page) {
  await expect(page.getByText("This account has no tables yet.")).toBeVisible();
  expect(page.url() + (await page.content())).not.toMatch(/Salaries|private|draft/);
}

test("signing out needs no node, and leaves nothing for the next account, even by Back", async ({ page }) => {
  await openSalaries(page);
  await fill(page, "Filter", "Note eq 'private'");
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL(/private/);
  signal("SIGSTOP", shown);
  await press(page, "Sign out");
  expect(await page.content()).not.toMatch(/Salaries|private/);
  signal("SIGCONT", shown);
  await signIn(page, "stranger", keyOf("stranger"));
  await expectFreshStart(page);
  await page.goBack();
  await expectFreshStart(page);
});

test("a draft outlives its key, for its own account alone", async ({ page }) => {
  const ended = dialog(page, "Your session has ended");
  const saveWithOldKey = async (rowKey) => {
    await press(page, "Add entity");
    await fill(page, "PartitionKey", "p");
    await fill(page, "RowKey", rowKey);
    await fill(property(page, "Note"), "Value", "draft");
    const key = rotate();
    await press(page, "Save");
    await expect(ended.getByRole("alert")).toContainText("its key been replaced");
    return key;
  };
  await page.goto("");
  await openSalaries(page);
  const key = await saveWithOldKey("kept");
  await page.keyboard.press("Escape");
  await page.evaluate(() => globalThis.history.back());
  await expect(ended.getByRole("button")).toHaveText(["Sign in", "Sign out"]);
  await expect(page.getByText("private").first()).toBeHidden();
  await look(page, "session-ended");
  await signIn(ended, ACCOUNT, key);
  await expect(page.getByRole("alert")).toHaveText("Your session had ended, so the change was not made. Try again.");
  await press(page, "Save");
  await expect(rows(page, "Entities").last()).toContainText(/kept.*draft/);

  await saveWithOldKey("dropped");
  await signIn(ended, "stranger", keyOf("stranger"));
  await expectFreshStart(page);
});

test("a lapsed page is kept for its own credential and the account's own keys, and for no other", async ({ page }) => {
  const ended = dialog(page, "Your session has ended");
  const lapse = async (...command) => {
    trestle(...command);
    await press(page, "Run");
    await expect(ended).toBeVisible();
  };
  const resume = async (key) => {
    await fill(ended, "Key or bearer token", key);
    await page.keyboard.press("Enter");
    await expect(ended).toBeHidden();
  };
  const revoke = ["key", "revoke", ACCOUNT, "payroll"];
  await openSalaries(page, makeKey("payroll"));
  for (const next of [() => makeKey("payroll"), () => keyOf(ACCOUNT)]) {
    await lapse(...revoke);
    await resume(next());
    await expect(rows(page, "Entities").first()).toContainText("private");
  }
  await lapse("account", "rotate", ACCOUNT, "--key", "1", "--yes");
  await resume(makeKey("shop", "--table", "Orders"));
  await expectFreshStart(page);
});

test("with no quorum, signing in and reloading are busy, and then give the cause", async ({ page, context }) => {
  await openSalaries(page);
  const [newcomer, key] = [await context.newPage(), keyOf(ACCOUNT)];
  await newcomer.goto("");
  signal("SIGSTOP", ...others);
  await signIn(newcomer, ACCOUNT, key);
  await expect(newcomer.locator("form[aria-busy=true]")).toBeVisible();
  await page.reload();
  await expect(page.getByText("Connecting…")).toBeVisible();
  for (const tab of [newcomer, page]) await expect(tab.getByRole("alert")).toContainText("A majority of the replicas");
  await look(page, "no-quorum-reload");
  signal("SIGCONT", ...others);
  await expect(async () => {
    const [answer] = await Promise.all([page.waitForResponse("**/session"), press(page, "Try again")]);
    expect(answer.ok()).toBe(true);
  }).toPass();
  await expect(rows(page, "Entities").first()).toContainText("private");
});
