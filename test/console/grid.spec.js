import { readFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import { button, clipboard, dialog, fill, hold, look, openTable, press, rows, tableClient, test } from "./page.js";

const rowKeys = (page) => rows(page, "Entities").locator("td:nth-child(3)");
const header = (page, name) => page.getByRole("columnheader").filter({ has: page.getByTitle(name, { exact: true }) });
const sortBy = (page, name) => header(page, name).getByRole("button").click();
const filterBox = (page) => page.getByRole("textbox", { name: "Filter" });

// A dialog takes no click in its first half second, but it takes a key.
const enter = (within, name) => button(within, name).press("Enter");
const toggle = (within, name) => within.getByRole("checkbox", { name, exact: true }).press("Space");

async function openWith(page, name, entities) {
  const table = tableClient(name);
  await table.createTable();
  for (const [i, e] of entities.entries()) await table.createEntity({ partitionKey: "p", rowKey: String(i), ...e });
  await openTable(page, name);
  return table;
}

async function runFilter(page, filter) {
  await filterBox(page).fill(filter);
  await page.keyboard.press("Enter");
}

async function download(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), enter(page, "Download")]);
  return (await readFile(await file.path(), "utf8")).trimEnd().split("\n").map(JSON.parse);
}

test("a link keeps its page, and a selection does not leave its own", async ({ page }) => {
  await openTable(page, "Readings");
  await toggle(page, "Every row of this page");
  await expect(page.getByRole("status")).toHaveText("100 selected");
  await press(page, "Next");
  await expect(rowKeys(page).first()).toHaveText("00100");
  await press(page, "Previous");
  await expect(rowKeys(page).first()).toHaveText("00000");
  await expect(page.getByRole("status")).toContainText("Plan");
  for (const first of ["00100", "00200"]) {
    await press(page, "Next");
    await expect(rowKeys(page).first()).toHaveText(first);
  }
  await rowKeys(page).last().scrollIntoViewIfNeeded();
  await press(page, "Previous");
  await expect(rowKeys(page).first()).toHaveText("00100");
  await expect(rowKeys(page).first()).toBeInViewport();
  await press(page, "Next");
  await press(page, "Copy link");
  const link = await clipboard(page);
  await page.goto("about:blank");
  await page.goto(link);
  await expect(rowKeys(page).first()).toHaveText("00200");
  await expect(page.getByRole("navigation", { name: "Pages" })).toContainText("Page 3");
});

test("selected rows are exported, and deleted unless they have changed", async ({ page }) => {
  const table = await openWith(page, "Chosen", Array(6).fill({ N: 1 }));
  // A row's version must be known even if its Timestamp is not shown.
  await fill(page, "Select", "N");
  await page.keyboard.press("Enter");
  await expect(header(page, "Timestamp")).toBeHidden();
  await page.getByLabel("Row p 1").click();
  await page.getByLabel("Row p 4").click({ modifiers: ["Shift"] });
  await look(page, "selection");
  await press(page, "Export selected");
  await expect(page.getByRole("dialog")).toContainText("the 4 selected entities");
  expect((await download(page)).map((e) => e.RowKey)).toEqual(["1", "2", "3", "4"]);
  await table.updateEntity({ partitionKey: "p", rowKey: "2", N: 2 });
  await table.deleteEntity("p", "3");
  await press(page, "Delete selected");
  await enter(dialog(page, "Delete 4 entities?"), "Delete them");
  await expect(page.getByRole("dialog")).toContainText(
    /Deleted 3 of 4\.Kept, since someone has changed it meanwhile:p \/ 2Close/,
  );
  await look(page, "deleted-rows");
  await enter(page, "Close");
  await expect(rowKeys(page)).toHaveText(["0", "2", "5"]);
});

test("rows are deleted by keyboard, a deletion can be stopped, and a deleted row's keys are not left selected", async ({
  page,
}) => {
  const table = await openWith(page, "Stopped", Array(4).fill({ N: 1 }));
  await page.getByLabel("Row p 0").focus();
  for (const key of ["Space", "ArrowDown", "ArrowDown", "Shift+Space", "Delete"]) await page.keyboard.press(key);
  const release = await hold(page, "delete");
  await enter(dialog(page, "Delete 3 entities?"), "Delete them");
  await enter(page, "Stop");
  release();
  await expect(button(page, "Delete the rest")).toBeVisible();
  await enter(page, "Close");
  await expect(rowKeys(page)).toHaveText(["1", "2", "3"]);
  await table.createEntity({ partitionKey: "p", rowKey: "0" });
  await enter(page, "Run");
  await expect(rowKeys(page)).toHaveText(["0", "1", "2", "3"]);
  await expect(page.getByRole("status")).toHaveText("2 selected");

  // These two are on the next page too, which must still begin with none selected.
  await runFilter(page, "N eq 1");
  await expect(rowKeys(page)).toHaveText(["1", "2", "3"]);
  await expect(page.getByRole("status")).toContainText("Plan");
});

test("keys that differ by an unseen character don't look alike", async ({ page }) => {
  await openWith(page, "Unseen", [{ rowKey: "ab" }, { rowKey: "a\u200bb" }, { rowKey: "\u202eba" }]);
  await expect(rowKeys(page)).toHaveText(["ab", "a‹U+200B›b", "‹U+202E›ba"]);
});

test("an export names its filter, and one that has not been run", async ({ page }) => {
  await openWith(page, "Exported", [{ N: 1 }, { N: 2 }]);
  await filterBox(page).fill("N eq 2");
  await press(page, "Export");
  await expect(page.getByRole("dialog")).toContainText(/with no filter\.You have changed the query, but not run it\.N eq 2/);
  await look(page, "export");
  await toggle(page, "Export what I typed");
  await expect(page.getByRole("dialog")).toContainText("matches this filter:N eq 2");
  expect(await download(page)).toMatchObject([{ N: 2 }]);
  await runFilter(page, "N eq 1");
  await expect(rowKeys(page)).toHaveText(["0"]);
  await press(page, "Export");
  await expect(page.getByRole("dialog")).toContainText("matches this filter:N eq 1Format");
});

test("a header sorts by an index, which it offers to make, and the grid follows the settings", async ({ page }) => {
  await openWith(page, "Sorted", [{ N: 20 }, { N: 3 }, { N: 100 }]);
  await sortBy(page, "N");
  await expect(dialog(page, "Sorting by N needs an index")).toBeVisible();
  await look(page, "index-offer");
  await enter(page, "Make the index and sort");
  await expect(rowKeys(page)).toHaveText(["1", "0", "2"]);
  await filterBox(page).fill("half typed");
  await sortBy(page, "N");
  await expect(rowKeys(page)).toHaveText(["2", "0", "1"]);
  await expect(header(page, "N")).toHaveAttribute("aria-sort", "descending");
  await expect(filterBox(page)).toHaveValue("half typed");
  await expect(header(page, "N").getByRole("button")).toBeFocused();

  await press(page, "Settings");
  await enter(page, "Drop the index on N");
  await enter(page, "Drop index");
  await expect(page.getByRole("button", { name: "Drop the index on N" })).toBeHidden();
  await enter(page, "Close");
  await expect(page.getByRole("alert")).toHaveText(/^Ordering by "N" needs an index on it\. Only/);
  await press(page, "Make an index");
  await enter(page, "Make the index and sort");
  await expect(rowKeys(page)).toHaveText(["2", "0", "1"]);
  await sortBy(page, "N");
  await expect(rowKeys(page)).toHaveText(["0", "1", "2"]);
});

test("the grid and its count follow an expiry", async ({ page }) => {
  await openWith(page, "Expiring", [{ Until: new Date(0) }, { Until: new Date(2200, 0) }]);
  await press(page, "Count all");
  await expect(page.getByText("2 in all")).toBeVisible();
  await press(page, "Settings");
  await page.getByLabel("Expire", { exact: true }).selectOption("At a property's time");
  await fill(page, "Property with the time", "Until");
  await enter(page, "Set expiry");
  await enter(page, "Change expiry");
  await expect(page.getByRole("button", { name: "Change expiry" })).toBeHidden();
  await enter(page, "Close");
  await expect(rowKeys(page)).toHaveText(["1"]);
  await expect(page.getByText("2 in all")).toBeHidden();
});

test("all of a long key or value can be read and copied, and columns chosen and resized", async ({ page }) => {
  const [rowKey, Note, Wide] = ["k".repeat(48) + "!", "word ".repeat(299) + "end\r\n", "語".repeat(40)];
  const Json = String.raw`{"id":9007199254740993,"2":[1.10,1e400,{ }],"1":"a, \"b\": [c]\\"}`;
  await openWith(page, "Long", [{ rowKey, Note, Json, Wide, Short: "twelve chars", ["Name".repeat(60)]: 1 }]);
  await look(page, "long");
  for (const value of [rowKey, Note, Wide, Json]) {
    await page.getByRole("button", { name: new RegExp(`^${value.slice(0, 2).replace("{", "\\{")}`) }).press("Enter");
    if (value !== Json) expect(await page.getByRole("dialog").locator("pre").textContent()).toBe(value);
    await enter(page, "Copy value");
    await expect.poll(() => clipboard(page)).toBe(value);
    if (value !== Json) await page.keyboard.press("Escape");
  }
  const laidOut = [
    "{",
    '  "id": 9007199254740993,',
    '  "2": [',
    "    1.10,",
    "    1e400,",
    "    {}",
    "  ],",
    String.raw`  "1": "a, \"b\": [c]\\"`,
    "}",
  ];
  expect(await page.getByRole("dialog").locator("pre").textContent()).toBe(laidOut.join("\n"));
  await look(page, "value");
  await page.keyboard.press("Escape");

  const edge = (name) => header(page, name).getByRole("separator");
  const width = async (name) => (await header(page, name).boundingBox()).width;
  const usual = await width("RowKey");
  await edge("RowKey").press("ArrowRight");
  await expect(page.getByRole("button", { name: rowKey, exact: true })).toBeHidden();
  expect(await width("RowKey")).toBeGreaterThan(usual + 20);
  await edge("RowKey").press("Enter");
  await expect.poll(() => width("RowKey")).toBe(usual);
  await edge("RowKey").hover();
  const { x, y } = await edge("RowKey").boundingBox();
  await page.mouse.down();
  await page.mouse.move(x - 200, y, { steps: 2 });
  await page.mouse.up();
  await expect.poll(async () => Math.abs(usual - 200 - (await width("RowKey")))).toBeLessThan(12);
  await edge("Short").press("Home");
  await expect(page.getByRole("button", { name: "twelve chars" })).toBeVisible();

  await press(page, "Columns");
  await enter(page, "None");
  await toggle(page, "Short");
  await look(page, "columns");
  await enter(page, "Show");
  await expect(page.getByRole("columnheader").locator("bdi")).toHaveText(["PartitionKey", "RowKey", "Short"]);
  await expect(edge("Short")).toHaveAttribute("aria-valuenow", "6");
  await page.reload();
  await press(page, "Columns");
  await toggle(page, "Note");
  await enter(page, "Show");
  await expect(page.getByRole("columnheader").locator("bdi")).toHaveText(["PartitionKey", "RowKey", "Note", "Short"]);
});

test("a filter is built from a form, for each type, and can be opened again", async ({ page }) => {
  const guid = "c9da6455-213d-42c9-9a79-3e9149a57833";
  const match = { Who: "O'Neil and co", Big: 2n ** 53n + 1n, At: new Date("2024-05-17T09:30Z"), Raw: new Uint8Array([0, 255]) };
  Object.assign(match, { Id: { type: "Guid", value: guid }, Real: { type: "Double", value: 3e9 }, On: true });
  await openWith(page, "Built", [{ ...match, Big: 2n ** 53n }, match]);
  const conditions = [
    ["Who", "starts with", "O'Neil and"],
    ["Big", "is", "9007199254740993"],
    ["At", "is more than", "2024-05-17"],
    ["Raw", "is", "AP8="],
    ["Id", "is", guid],
    ["Real", "is at least", "3000000000"],
    ["On", "is", "true or true"],
  ];
  const condition = (i) => page.getByRole("group", { name: `Condition ${i + 1}` });
  await press(page, "Build");
  for (const [i, [name, operator, value]] of conditions.entries()) {
    if (i > 0) await enter(page, "Add condition");
    await fill(condition(i), "Property", name);
    await condition(i).getByLabel("Test").selectOption(operator);
    await fill(condition(i), "Value", value);
  }
  await enter(page, "Run filter");
  await expect(page.getByRole("alert")).toHaveText("On needs a value of the type Boolean, such as true.");
  await fill(condition(6), "Value", "true");
  await look(page, "builder");
  await enter(page, "Run filter");
  await expect(rowKeys(page)).toHaveText(["1"]);
  const built = await filterBox(page).inputValue();
  await press(page, "Build");
  await expect(page.getByRole("dialog").locator("pre")).toHaveText(built);
  await page.getByLabel("Match").selectOption("Any of the conditions");
  await enter(page, "Run filter");
  await expect(rowKeys(page)).toHaveText(["0", "1"]);
  await filterBox(page).fill("On eq true and Big eq 1L or Big eq 2L");
  await press(page, "Build");
  await expect(page.getByRole("dialog")).toContainText("this one will replace it");
});

test("a built filter has its column's type, in any case that the table takes", async ({ page }) => {
  await page.request.post("api/accounts/devstoreaccount1/create-table", { data: { table: "Cased", ignoreCase: true, slots: 1 } });
  await Promise.all([page.waitForResponse("**/abilities"), openWith(page, "Cased", [{ Total: 1 }, { Total: 2 }])]);
  await press(page, "Build");
  await fill(page, "Property", "total");
  await fill(page, "Value", "2");
  await enter(page, "Run filter");
  await expect(rowKeys(page)).toHaveText(["1"]);
});

test("a filter in another language gets a hint, and the same in OData", async ({ page }) => {
  await openWith(page, "Hinted", [{ N: 1, S: "a>=b", At: new Date("2024-05-18") }, { N: 0 }]);
  for (const [typed, hint, meant] of [
    [`N>=1 AND S = 'a>=b' && S != "it's"`, "ge for >=", "N ge 1 and S eq 'a>=b' and S ne 'it''s'"],
    ["At gt 2024-05-17", "datetime'2024-05-17T09:30:00Z'", "At gt datetime'2024-05-17T00:00:00Z'"],
    ["At gt datetime'2024-05-17 10:00'", "datetime'2024-05-17T09:30:00Z'", "At gt datetime'2024-05-17T10:00:00Z'"],
    ["At gt '2024-05-16'", "is a String", "At gt datetime'2024-05-16T00:00:00Z'"],
  ]) {
    await runFilter(page, typed);
    await expect(page.getByRole("note")).toContainText(hint);
    if (typed.startsWith("N")) await look(page, "hint");
    await press(page, "Run this instead");
    await expect(filterBox(page)).toHaveValue(meant);
    await expect(rowKeys(page)).toHaveText(["0"]);
  }
  await runFilter(page, "At gt datetime'17/05/2024'");
  await expect(page.getByRole("note")).toHaveText(/with the year first\.$/);
});

test("a file is previewed, and then imported", async ({ page }) => {
  const table = await openWith(page, "Imported", [{ Price: "old" }]);
  const choose = (name, text) =>
    page.getByLabel("File", { exact: true }).setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
  const preview = page.getByRole("region", { name: "Preview" });
  await press(page, "Import");
  await choose("prices.xlsx", "PK");
  await expect(page.getByRole("alert")).toContainText('use "trestle import"');
  await choose("prices.csv", "PartitionKey,Número,Unit price\np,0,1.5\np,1,2.5\np,1,3.5\np,2,4\n");
  await expect(page.getByRole("alert")).toContainText("choose a column with --row-key");
  await page.getByLabel("(--row-key)").fill("Número");
  await enter(page, "Preview");
  await expect(preview).toContainText(/3 entities can be imported.*Unit_priceDouble.*1 bad row:line 4: duplicate keys/);
  await expect(page.getByRole("button", { name: "Import 3 entities" })).toBeDisabled();
  await page.getByText("More options").press("Enter");
  await page.getByLabel("(--rename)").fill("Unit price=Price\n");
  await expect(preview).toContainText("preview again");
  await enter(page, "Preview");
  await toggle(page, "Import without the bad rows");
  await look(page, "import");
  await enter(page, "Import 3 entities");
  await expect(dialog(page, "Imported 2 entities")).toContainText(/Left out 1 bad row\.Skipped 1 entity .*line 2/);
  await look(page, "imported");
  await enter(page, "Close");
  await expect(rowKeys(page)).toHaveText(["0", "1", "2"]);
  expect([(await table.getEntity("p", "0")).Price, (await table.getEntity("p", "1")).Price]).toEqual(["old", 2.5]);

  for (const [choice, price] of [
    ["Merge the row into it", "old"],
    ["Replace it", undefined],
  ]) {
    await enter(page, "Import");
    await choose("notes.txt", Buffer.from(`\ufeffPartitionKey\tRowKey\tNote\r\np\t0\t${choice} ✓\r\n`, "utf16le"));
    await page.getByLabel("If an entity exists").selectOption(choice);
    await enter(page, "Import 1 entity");
    await enter(page, "Close");
    const { Note, Price } = await table.getEntity("p", "0");
    expect([Note, Price]).toEqual([`${choice} ✓`, price]);
  }
});
