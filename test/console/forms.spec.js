import { expect } from "@playwright/test";
import { button, dialog, fill, hold, look, openTable, press, property, rows, tableClient, test } from "./page.js";

const keys = { partitionKey: "p", rowKey: "r" };
const value = (page, name) => property(page, name).getByLabel("Value");
const expectNoDialog = (page) => expect(page.getByRole("dialog")).toHaveCount(0);
const expectProblem = (page, text) => expect(page.getByRole("alert")).toHaveText(text);

/** Makes a table and opens it. Returns another client of it. */
async function openNew(page, table, ...entities) {
  const other = tableClient(table);
  await other.createTable();
  for (const entity of entities) await other.createEntity({ ...keys, ...entity });
  await openTable(page, table);
  return other;
}

async function stored(other, rowKey = "r") {
  const entries = Object.entries(await other.getEntity("p", rowKey));
  return Object.fromEntries(entries.filter(([name]) => /^[A-Z]/.test(name)));
}

/** The node carries out the next call of a name, but its answer never comes. */
const loseAnswer = (page, name) => page.route(`**/${name}`, (route) => route.fetch().then(() => route.abort()), { times: 1 });

const loseRequest = (page, name) => page.route(`**/${name}`, (route) => route.abort(), { times: 1 });

const inDoubt = "This node did not answer. The change may or may not have been made.";

test("Cancel ends a slow read, says that it can't end a write, and neither closes the next dialog", async ({ page }) => {
  await openNew(page, "Slow", { Status: "open" });
  await hold(page, "export");
  await press(page, "Export");
  await press(page, "Download");
  await expect(page.locator("dialog [aria-busy=true]")).toBeVisible();
  await Promise.all([page.waitForEvent("requestfailed", (request) => request.url().endsWith("/export")), press(page, "Cancel")]);

  const release = await hold(page, "edit");
  await press(page, "Edit p r");
  await value(page, "Status").fill("late");
  await press(page, "Save");
  await expect(button(page, "Save")).toHaveCSS("cursor", "progress");
  await press(page, "Cancel");
  await expectProblem(page, /has been sent, and can't be cancelled/);
  await look(page, "writing");
  await press(page, "Close without waiting");
  await press(page, "Add entity");
  await fill(page, "RowKey", "typed");
  release();
  await expect(page.locator("main table")).toContainText("late");
  await expect(page.getByLabel("RowKey", { exact: true })).toHaveValue("typed");
});

test("a write whose answer was lost is found to have been made, and only a write is in doubt", async ({ page }) => {
  const other = await openNew(page, "Lost", { Count: 1 });
  const twice = async (name, control) => {
    await loseAnswer(page, name);
    await press(page, control);
    await expectProblem(page, inDoubt);
    await press(page, control);
    await expectNoDialog(page);
  };
  await press(page, "Edit p r");
  // The node spells it otherwise.
  await value(page, "Count").fill("02");
  await twice("edit", "Save");
  expect(await stored(other)).toEqual({ Count: 2 });

  await press(page, "Edit p r");
  await press(page, "Clone");
  await fill(page, "RowKey", "s");
  await twice("insert", "Save");
  await press(page, "Edit p s");
  await press(page, "Delete");
  await twice("delete", "Delete entity");
  await expect(rows(page, "Entities")).toHaveCount(1);

  await loseRequest(page, "get");
  await press(page, "Edit p r");
  await expectProblem(page, "This node did not answer.");
});

test("a save in doubt is neither denied nor assumed, and can be taken back", async ({ page }) => {
  const other = await openNew(page, "Doubted", { Status: "open" });
  const saveWith = async (lose) => {
    await press(page, "Edit p r");
    await value(page, "Status").fill("mine");
    await lose(page, "edit");
    await press(page, "Save");
    await expectProblem(page, inDoubt);
  };
  await saveWith(loseAnswer);
  await value(page, "Status").fill("open");
  await press(page, "Save");
  await expect(dialog(page, "This entity has been changed")).toContainText(
    "Your earlier save got no answer, and may have been made.",
  );
  await press(page, "Apply my changes");
  await expectNoDialog(page);
  expect(await stored(other)).toEqual({ Status: "open" });

  await saveWith(loseRequest);
  await other.updateEntity({ ...keys, Extra: 1 }, "Merge");
  await press(page, "Save");
  await press(page, "Apply my changes");
  await expectNoDialog(page);
  expect(await stored(other)).toEqual({ Status: "mine", Extra: 1 });
});

test("a bad field is marked, in view, and says what it takes; a long String can be read", async ({ page }) => {
  const numbers = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`N${String(i).padStart(2, "0")}`, i]));
  const long = { Text: "Leave it at the door. ".repeat(68), [`Long${"Name".repeat(20)}`]: true };
  await openNew(page, "Wide", { ...numbers, ...long, When: new Date(0) });
  await press(page, "Edit p r");
  expect(await value(page, "Text").evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);
  expect((await value(page, "Text").boundingBox()).height).toBeGreaterThan(200);

  const expectMarked = async (field, message) => {
    await expectProblem(page, message);
    await expect(page.getByRole("alert")).toBeInViewport({ ratio: 1 });
    await expect(field).toBeFocused();
    await expect(field).toBeInViewport({ ratio: 1 });
    await expect(field).toHaveAttribute("aria-invalid", "true");
    await expect(page.locator("[aria-invalid=true]")).toHaveCount(1);
  };
  await value(page, "N01").fill("1.5");
  await value(page, "When").fill("17/05/2030");
  await page.keyboard.press("Enter");
  await expectMarked(
    value(page, "N01"),
    /"1.5", which is not a valid Int32\. It takes a whole number from -2147483648 to 2147483647\./,
  );
  await value(page, "N01").fill("1");
  await page.keyboard.press("Enter");
  await expectMarked(value(page, "When"), /not a valid DateTime\. It takes a time like 2030-05-17T09:30:00Z\./);
  await look(page, "bad-field");
  await value(page, "When").fill("2030-05-17T09:30:00Z");
  await fill(property(page, "N02"), "Name", "N00");
  await press(page, "Save");
  await expectMarked(property(page, "N00").last().getByLabel("Name"), "Two properties have the same name.");
  await fill(property(page, "N00").last(), "Name", "N02");

  await press(page, "Clone");
  await fill(page, "RowKey", "a/b");
  await press(page, "Save");
  await expectMarked(page.getByLabel("RowKey", { exact: true }), /RowKey/);
  await fill(page, "RowKey", "r");
  await press(page, "Save");
  await expectMarked(page.getByLabel("RowKey", { exact: true }), "An entity with these keys exists already.");
});

test("Escape asks before it loses an edit, and Save before it adds empty keys", async ({ page }) => {
  const other = await openNew(page, "Asked", { Status: "open" });
  const escapeAnd = async (answer) => {
    await page.keyboard.press("Escape");
    await press(dialog(page, "Discard your changes?"), answer);
  };
  await press(page, "Edit p r");
  await value(page, "Status").fill("edited");
  await escapeAnd("Keep editing");
  await press(page, "Clone");
  await expect(value(page, "Status")).toHaveValue("edited");
  await escapeAnd("Discard");
  await press(page, "Settings");
  await fill(page, "Properties to index", "Status");
  await escapeAnd("Discard");

  await press(page, "Add entity");
  await press(page, "Save");
  await press(dialog(page, "Add an entity with an empty PartitionKey and RowKey?"), "Keep editing");
  await fill(page, "PartitionKey", "p");
  await press(page, "Save");
  await press(dialog(page, "Add an entity with an empty RowKey?"), "Add it");
  await expectNoDialog(page);
  await expect(rows(page, "Entities")).toHaveCount(2);
  expect([await stored(other, ""), await stored(other)]).toEqual([{}, { Status: "open" }]);
});

test("an address that changes just as the page first shows is followed", async ({ page }) => {
  await page.addInitScript(() => {
    const { document, location, MutationObserver } = globalThis;
    new MutationObserver(() => document.querySelector("header") && !location.hash && (location.hash = "#/audit")).observe(document, {
      childList: true,
      subtree: true,
    });
  });
  await page.goto("");
  await expect(page).toHaveTitle("Audit · Trestle");
});

test("Back and closing the tab ask before they lose an edit", async ({ page }) => {
  await page.goto("");
  await openNew(page, "Left", { Status: "open" });
  const guardsUnload = () => page.evaluate(() => !globalThis.dispatchEvent(new Event("beforeunload", { cancelable: true })));
  await press(page, "Edit p r");
  await expect(value(page, "Status")).toBeVisible();
  expect(await guardsUnload()).toBe(false);
  await value(page, "Status").fill("edited");
  await expect.poll(guardsUnload).toBe(true);
  await page.evaluate(() => globalThis.history.back());
  await button(dialog(page, "Discard your changes?"), "Keep editing").press("Enter");
  await expect(value(page, "Status")).toHaveValue("edited");
  await expect(page).toHaveURL(/Left$/);
});

test("an entity is added from the table's columns, or as a clone", async ({ page }) => {
  const first = { Big: 9007199254740993n, Done: true, Lines: "a\r\nb", Note: "x", When: new Date(0) };
  const other = await openNew(page, "Added", first);
  await page.goto("#/data/devstoreaccount1/Added?select=Note");
  await expect(page.getByRole("columnheader", { name: "Big" })).toBeHidden();
  await press(page, "Add entity");
  await fill(page, "PartitionKey", "p");
  await fill(page, "RowKey", "form");
  await value(page, "Big").fill("7");
  await property(page, "Note").getByLabel("Empty").check();
  await look(page, "add");
  await press(page, "Save");
  await expectNoDialog(page);
  expect(await stored(other, "form")).toEqual({ Big: 7n, Note: "" });

  await press(page, "Edit p r");
  await press(page, "Clone");
  await fill(page, "RowKey", "clone");
  await value(page, "Note").fill("y");
  await press(page, "Save");
  await expectNoDialog(page);
  expect([await stored(other, "clone"), await stored(other)]).toEqual([{ ...first, Note: "y" }, first]);
});

test("an expiry says how many entities it would take, and the grid follows", async ({ page }) => {
  const [past, future] = [new Date(0), new Date("2999-01-01")];
  const text = "2001-01-01T00:00:00Z";
  await openNew(
    page,
    "Expiring",
    { Until: past, Text: text },
    { rowKey: "s", Until: past },
    { rowKey: "t", Until: future, Later: future },
  );
  await press(page, "Settings");
  await page.getByLabel("Expire", { exact: true }).selectOption("At a property's time");
  const question = dialog(page, "Change when entities expire?");
  const propose = async (name, effect) => {
    await fill(page, "Property with the time", name);
    await press(page, "Set expiry");
    await expect(question).toContainText(effect);
  };
  for (const [name, effect] of [
    ["Untill", "No entity has a time in Untill"],
    ["Text", "No entity has a time in Text"],
    ["Later", "This would expire no entities now."],
  ]) {
    await propose(name, effect);
    await press(question, "Cancel");
  }
  await propose("Until", "This would expire 2 entities now");
  await press(question, "Change expiry");
  await expect(page.getByText("Entities expire at the time in Until.")).toBeVisible();
  await press(page, "Close");
  await expect(rows(page, "Entities")).toHaveCount(1);
});

test("history is turned on, lengthened unasked, and shortened or ended only when confirmed", async ({ page }) => {
  await openNew(page, "Versioned");
  await press(page, "Settings");
  const form = page.locator("form", { hasText: "Keep versions for" });
  const change = async (amount, unit) => {
    await fill(form, "Keep versions for", amount);
    await form.getByLabel("Unit").selectOption(unit);
    await press(form, "Change");
  };
  const expectKept = (length) => expect(page.getByText(`Old versions are kept for ${length}.`)).toBeVisible();
  await press(form, "Turn on");
  await expectKept("7 days");
  await change("36", "days");
  await expectProblem(page, "A table's history must be from 1 second to 35 days.");
  await change("35", "days");
  await expectKept("35 days");
  await look(page, "history-setting");
  await change("36", "hours");
  await press(dialog(page, "Shorten the history to 36 hours?"), "Shorten history");
  await expectKept("36 hours");
  await press(form, "Turn off");
  await press(dialog(page, "Turn history off?"), "Delete history");
  await expect(page.getByText("Off. No old versions are kept.")).toBeVisible();
});
