// Tests with @azure/data-tables. suites_test.go starts the server, and names it in the environment.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AzureNamedKeyCredential,
  AzureSASCredential,
  TableClient,
  TableServiceClient,
  TableTransaction,
  generateAccountSas,
  generateTableSas,
  odata,
} from "@azure/data-tables";

const { TRESTLE_CONNECTION_STRING: connection, TRESTLE_ENDPOINT: endpoint } = process.env;
const accountKey = new AzureNamedKeyCredential(process.env.TRESTLE_ACCOUNT, process.env.TRESTLE_ACCOUNT_KEY);
const options = { allowInsecureConnection: true, retryOptions: { maxRetries: 0 } };
const service = TableServiceClient.fromConnectionString(connection, options);
const expiresOn = new Date(Date.now() + 3_600_000);

function at(key, properties) {
  const [partitionKey, rowKey] = key.split("/");
  return { partitionKey, rowKey, ...properties };
}

async function newTable(name, ...keys) {
  const table = TableClient.fromConnectionString(connection, name, options);
  await table.createTable();
  for (const key of keys) await table.createEntity(at(key));
  return table;
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

const keyOf = ({ partitionKey, rowKey }) => `${partitionKey}/${rowKey}`;
const keysIn = async (table, filter) => (await collect(table.listEntities({ queryOptions: { filter } }))).map(keyOf);

function propertiesOf(entity) {
  const system = ["odata.metadata", "etag", "partitionKey", "rowKey", "timestamp"];
  return Object.fromEntries(Object.entries(entity).filter(([name]) => !system.includes(name)));
}

function refused(request, status, code) {
  return assert.rejects(request, (error) => {
    assert.deepEqual([error.statusCode, error.details?.odataError?.code ?? error.code], [status, code]);
    return true;
  });
}

test("tables", async () => {
  for (const name of ["ListC", "ListA", "ListB", "ListA"]) await service.createTable(name);
  const filter = "TableName ge 'List' and TableName lt 'List{'";
  const pages = async () =>
    (await collect(service.listTables({ queryOptions: { filter } }).byPage({ maxPageSize: 2 }))).map((page) => page.map(({ name }) => name));
  assert.deepEqual(await pages(), [["ListA", "ListB"], ["ListC"]]);
  await service.deleteTable("listb");
  await service.deleteTable("ListB");
  assert.deepEqual(await pages(), [["ListA", "ListC"]]);
  await refused(service.createTable("no-hyphens"), 400, "InvalidResourceName");
  await refused(TableClient.fromConnectionString(connection, "ListB", options).createEntity(at("p/r")), 404, "TableNotFound");
});

test("types", async () => {
  const table = await newTable("Types", "p/bare");
  const guid = "c9da6455-213d-42c9-9a79-3e9149a57833";
  const values = {
    Text: "o'clock é語😀",
    Flag: true,
    Int32: -7,
    Int64: 2n ** 63n - 1n,
    Double: 2.5,
    At: new Date("2024-05-17T09:30:00.123Z"),
    Binary: Buffer.from([0, 255]),
    Guid: { type: "Guid", value: guid },
  };
  await table.createEntity(at("p/plain", { ...values, Absent: null }));
  assert.deepEqual(propertiesOf(await table.getEntity("p", "plain")), values);
  for (const filter of [
    odata`Text eq ${values.Text}`,
    odata`At eq ${values.At}`,
    odata`Flag eq ${true} and Int32 lt ${0} and Double gt ${2.25}`,
    `Int64 eq ${values.Int64}L and Guid eq guid'${guid}' and Binary eq X'00ff'`,
  ]) {
    assert.deepEqual(await keysIn(table, filter), ["p/plain"], filter);
  }

  const exact = {
    At: { type: "DateTime", value: "2024-05-17T09:30:00.1234567Z" },
    Endless: { type: "Double", value: "-Infinity" },
    Small: { type: "Int64", value: "5" },
  };
  await table.createEntity(at("p/exact", exact));
  assert.deepEqual(propertiesOf(await table.getEntity("p", "exact", { disableTypeConversion: true })), exact);
});

test("keys that need escaping", async () => {
  const table = await newTable("Keys");
  for (const key of ["", "o'clock", "a b+c&d=%27", "(é語😀)"]) {
    await table.upsertEntity({ partitionKey: key, rowKey: key, Key: key });
    const { partitionKey, rowKey, Key } = await table.getEntity(key, key);
    assert.deepEqual([partitionKey, rowKey, Key], [key, key, key]);
    await table.deleteEntity(key, key);
  }
  assert.deepEqual(await keysIn(table), []);
});

test("ETags", async () => {
  const table = await newTable("Versions");
  const first = await table.createEntity(at("p/r", { A: 1 }));
  await refused(table.createEntity(at("p/r")), 409, "EntityAlreadyExists");
  const second = await table.updateEntity(at("p/r", { B: 2 }), "Merge", { etag: first.etag });
  await refused(table.updateEntity(at("p/r"), "Replace", { etag: first.etag }), 412, "UpdateConditionNotSatisfied");
  await refused(table.deleteEntity("p", "r", { etag: first.etag }), 412, "UpdateConditionNotSatisfied");
  const merged = await table.getEntity("p", "r");
  assert.deepEqual([merged.etag, propertiesOf(merged)], [second.etag, { A: 1, B: 2 }]);

  // Applications send back what they have read, with the SDK's own members in it.
  const third = await table.updateEntity({ ...merged, A: undefined, C: 3 }, "Replace", { etag: merged.etag });
  assert.deepEqual(propertiesOf(await table.getEntity("p", "r")), { B: 2, C: 3 });
  await table.deleteEntity("p", "r", { etag: third.etag });
  await refused(table.getEntity("p", "r"), 404, "ResourceNotFound");
});

test("batches", async () => {
  const table = await newTable("Batches", "p/gone");
  const { etag } = await table.createEntity(at("p/merged", { A: 1 }));
  await table.createEntity(at("p/replaced", { A: 1 }));
  const batch = new TableTransaction();
  batch.createEntity(at("p/new", { B: "é語😀" }));
  batch.updateEntity(at("p/merged", { B: 2 }), "Merge", { etag });
  batch.upsertEntity(at("p/replaced", { B: 3 }), "Replace");
  batch.deleteEntity("p", "gone");
  const answer = await table.submitTransaction(batch.actions);
  const stored = await collect(table.listEntities());
  assert.deepEqual(stored.map(propertiesOf), [{ A: 1, B: 2 }, { B: "é語😀" }, { B: 3 }]);
  assert.deepEqual(answer.subResponses.map(({ status }) => status), [204, 204, 204, 204]);
  assert.equal(answer.getResponseForEntity("new").etag, stored[1].etag);

  await assert.rejects(table.submitTransaction([["create", at("p/never")], ["update", at("p/merged"), "Replace", { etag }]]), {
    statusCode: 412,
    code: "UpdateConditionNotSatisfied",
    message: /^1:/,
  });
  assert.deepEqual(await collect(table.listEntities()), stored);
});

test("paging", async () => {
  const table = await newTable("Pages");
  const keys = [];
  for (const partition of "abcdefghijé") {
    const rows = Array.from({ length: 100 }, (_, i) => at(`${partition}/語${100 + i}`, { N: i, Other: true }));
    await table.submitTransaction(rows.map((row) => ["create", row]));
    keys.push(...rows.map(keyOf));
  }
  const pages = await collect(table.listEntities().byPage());
  assert.deepEqual(pages.map((page) => page.map(keyOf)), [keys.slice(0, 1000), keys.slice(1000)]);

  const query = () => table.listEntities({ queryOptions: { filter: "N eq 7", select: ["partitionKey", "N"] } });
  const { value: first } = await query().byPage({ maxPageSize: 9 }).next();
  const rest = await collect(query().byPage({ continuationToken: first.continuationToken }));
  assert.deepEqual(rest.flat().map((row) => [row.partitionKey, propertiesOf(row)]), [["j", { N: 7 }], ["é", { N: 7 }]]);
});

test("a table SAS", async () => {
  const table = await newTable("Shared", "a/1", "b/1", "c/1");
  const terms = { permissions: { query: true, add: true }, expiresOn, startPartitionKey: "b", endPartitionKey: "b" };
  const guest = new TableClient(endpoint, "Shared", new AzureSASCredential(generateTableSas("Shared", accountKey, terms)), options);
  await guest.submitTransaction([["create", at("b/2")], ["create", at("b/3")]]);
  await refused(guest.createEntity(at("c/2")), 403, "AuthorizationFailure");
  await refused(guest.submitTransaction([["create", at("b/4")], ["delete", at("b/1")]]), 403, "AuthorizationPermissionMismatch");
  assert.deepEqual(await keysIn(guest), ["b/1", "b/2", "b/3"]);
  assert.deepEqual(await keysIn(table), ["a/1", "b/1", "b/2", "b/3", "c/1"]);
});

test("an account SAS", async () => {
  const token = generateAccountSas(accountKey, { permissions: { query: true, write: true, add: true }, expiresOn });
  const guest = TableClient.fromConnectionString(`TableEndpoint=${endpoint};SharedAccessSignature=${token}`, "ByGuest", options);
  await guest.createTable();
  await guest.createEntity(at("p/r"));
  await refused(guest.deleteTable(), 403, "AuthorizationPermissionMismatch");
  assert.deepEqual(await keysIn(guest), ["p/r"]);
});

test("the connection string that trestle sas prints", async () => {
  await newTable("Printed", "p/r");
  assert.deepEqual(await keysIn(TableClient.fromConnectionString(process.env.TRESTLE_SAS_CONNECTION_STRING, "Printed", options)), ["p/r"]);
});

test("access policies", async () => {
  const table = await newTable("Policies", "p/r");
  const policies = [{ id: "readers", accessPolicy: { start: new Date("2020-01-02Z"), expiry: new Date("2999-01-02Z"), permission: "r" } }];
  await table.setAccessPolicy(policies);
  assert.deepEqual(await table.getAccessPolicy(), policies);
  const guest = new TableClient(`${endpoint}?${generateTableSas("Policies", accountKey, { identifier: "readers" })}`, "Policies", options);
  assert.deepEqual(await keysIn(guest), ["p/r"]);
  await table.setAccessPolicy([]);
  assert.deepEqual(await table.getAccessPolicy(), []);
  await refused(keysIn(guest), 403, "AuthenticationFailed");
});

test("service properties", async () => {
  const cors = [{ allowedOrigins: "https://app.example", allowedMethods: "GET", allowedHeaders: "x-ms-*", exposedHeaders: "ETag", maxAgeInSeconds: 60 }];
  await service.setProperties({ cors });
  assert.deepEqual((await service.getProperties()).cors, cors);
  assert.equal((await service.getStatistics()).geoReplication.status, "live");
});
