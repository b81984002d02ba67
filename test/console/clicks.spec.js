import { expect } from "@playwright/test";
import { button, dialog, fill, openTable, press, property, tableClient, test } from "./page.js";

const keys = { partitionKey: "p", rowKey: "r" };
const apply = "Apply my changes to theirs";

/** Clicks whatever is at a control's place. With a count of 2, it is the second click of a double-click. */
async function clickAt(control, clickCount) {
  const { x, y, width, height } = await control.boundingBox();
  const { mouse } = control.page();
  await mouse.move(x + width / 2, y + height / 2);
  await mouse.down({ clickCount });
  await mouse.up({ clickCount });
}

/** Ends a double-click on a control once that would take a click, as with a long double-click time. */
async function endDoubleClickOn(control) {
  await expect(control).toHaveCSS("pointer-events", "auto");
  await clickAt(control, 2);
}

/** Opens an entity and changes it, and so does another client. `sent` gathers the page's writes. */
async function editWithRival(page, table) {
  const other = tableClient(table);
  await other.createTable();
  await other.createEntity({ ...keys, A: "a", B: "b", C: "c", Status: "open" });
  await openTable(page, table);
  await press(page, "Edit p r");
  await fill(property(page, "Status"), "Value", "mine");
  const write = (Status) => other.updateEntity({ ...keys, Status }, "Merge");
  await write("theirs");
  const sent = [];
  page.on("request", (request) => /\/(insert|edit|delete)$/.test(request.url()) && sent.push(request.url()));
  return { other, write, sent, status: async () => (await other.getEntity("p", "r")).Status };
}

test("a double-click on Save does not answer the conflict", async ({ page }) => {
  const { sent, status } = await editWithRival(page, "Double");
  await press(page, "Save");
  await endDoubleClickOn(button(page, apply));
  await press(page, "Back");
  expect([sent.length, await status()]).toEqual([1, "theirs"]);

  await press(page, "Save");
  await endDoubleClickOn(button(page, apply));
  await button(page, apply).press("Enter");
  await expect.poll(status).toBe("mine");
});

test("a dialog ignores a click that comes as it opens", async ({ page }) => {
  const { sent, status } = await editWithRival(page, "Early");
  await button(page, "Save").hover();
  const browser = await page.context().newCDPSession(page);
  await browser.send("Animation.setPlaybackRate", { playbackRate: 0 });
  await press(page, "Save");
  await clickAt(button(page, apply), 1);
  await browser.send("Animation.setPlaybackRate", { playbackRate: 1 });
  await press(page, "Back");
  expect([sent.length, await status()]).toEqual([1, "theirs"]);
});

test("a conflict says when the entity has changed again, and waits for a new answer", async ({ page }) => {
  const { other, write, sent, status } = await editWithRival(page, "Again");
  await press(page, "Save");
  await expect(dialog(page, "Someone else has changed")).not.toContainText("again");
  await write("later");
  await press(page, apply);
  await expect(page.getByRole("alert")).toContainText("has changed again");
  await expect(page.getByRole("row", { name: /^Status/ }).getByRole("cell")).toContainText(["open", "mine", "later"]);
  await page.keyboard.press("Enter");
  await endDoubleClickOn(button(page, apply));
  await button(page, apply).hover();
  expect([sent.length, await status()]).toEqual([2, "later"]);

  await other.deleteEntity("p", "r");
  await press(page, apply);
  await expect(dialog(page, "Someone else has deleted").getByRole("alert")).toContainText("has changed again");
  await press(page, "Add mine again");
  await expect(page.getByRole("dialog")).toHaveCount(0);
  expect(await status()).toBe("mine");
});

test("a double-click removes one property, and saves once", async ({ page }) => {
  const { other, sent } = await editWithRival(page, "Remove");
  await button(property(page, "A"), "Remove").dblclick({ delay: 30 });
  await expect(page.getByRole("group")).toHaveCount(3);
  await press(property(page, "B"), "Remove");
  await press(page, "Save");
  await button(page, apply).dblclick();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  expect(Object.keys(await other.getEntity("p", "r")).filter((name) => name.length === 1)).toEqual(["C"]);
  expect(sent).toHaveLength(2);
});

test("a double-click on Drop leaves its question open, and one on Cancel closes only that", async ({ page }) => {
  await tableClient("Dropped").createTable();
  await openTable(page, "Dropped");
  await press(page, "Settings");
  await fill(page, "Properties to index", "Status");
  await press(page, "Create index");
  await press(page, "Drop the index on Status");
  await endDoubleClickOn(button(page, "Drop index"));
  await press(page, "Cancel");
  await endDoubleClickOn(button(page, "Close"));
  await expect(page.getByRole("listitem")).toContainText("ready");
  await press(page, "Close");
});

test("a double-click opens the row that it began on, and no other", async ({ page }) => {
  const other = tableClient("Rows");
  await other.createTable();
  await other.createEntity({ ...keys, Status: "open" });
  await openTable(page, "Rows");
  const cell = page.getByRole("cell", { name: "open" });
  await cell.dblclick();
  await press(dialog(page, "Edit entity"), "Cancel");
  await endDoubleClickOn(cell);
  await press(page, "Settings");
  await expect(page.getByRole("listitem")).toHaveCount(0);
  await press(page, "Close");
  await expect(page.getByRole("dialog")).toHaveCount(0);
});
