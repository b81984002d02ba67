// Tests with azure-storage. suites_test.go starts the server, and names it in the environment.
import assert from "node:assert/strict";
import { test } from "node:test";
import { promisify } from "node:util";
import azure from "azure-storage";

// This SDK ignores NO_PROXY, so it would send even its requests for loopback to a proxy.
for (const name of ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]) delete process.env[name];

const { TableBatch, TableQuery, TableUtilities } = azure;
const { TRESTLE_CONNECTION_STRING: connection, TRESTLE_ENDPOINT: endpoint } = process.env;
const service = azure.createTableService(connection);
const Expiry = new Date("2999-01-02Z");

const callsTo = (client) => (method, ...args) => promisify(client[method]).apply(client, args);
const call = callsTo(service);
const guestWith = (token) => callsTo(azure.createTableServiceWithSas(endpoint, token));
const refused = (request, statusCode, code) => assert.rejects(request, { statusCode, code });

function at(key, properties) {
  const [PartitionKey, RowKey] = key.split("/").map((text) => ({ _: text }));
  return { PartitionKey, RowKey, ...properties };
}

async function newTable(name, ...keys) {
  await call("createTable", name);
  for (const key of keys) await call("insertEntity", name, at(key));
}

const keyOf = ({ PartitionKey, RowKey }) => `${PartitionKey._}/${RowKey._}`;
const keysIn = async (caller, table, query = null) => (await caller("queryEntities", table, query, null)).entries.map(keyOf);

function valuesOf(entity) {
  const system = ["PartitionKey", "RowKey", "Timestamp", ".metadata"];
  return Object.fromEntries(Object.entries(entity).filter(([name]) => !system.includes(name)).map(([name, { _ }]) => [name, _]));
}

test("tables", async () => {
  for (const name of ["ListC", "ListA", "ListB"]) assert.equal((await call("createTableIfNotExists", name)).created, true);
  assert.equal((await call("createTableIfNotExists", "ListA")).created, false);
  await refused(call("createTable", "LISTA"), 409, "TableAlreadyExists");
  const first = await call("listTablesSegmentedWithPrefix", "List", null, { maxResults: 2 });
  const second = await call("listTablesSegmentedWithPrefix", "List", first.continuationToken);
  assert.deepEqual([first.entries, second.entries, second.continuationToken], [["ListA", "ListB"], ["ListC"], null]);
  assert.equal(await call("deleteTableIfExists", "ListB"), true);
  assert.equal(await call("deleteTableIfExists", "ListB"), false);
  assert.equal((await call("doesTableExist", "ListB")).exists, false);
});

test("types at each level of metadata", async () => {
  await newTable("Types", "p/bare");
  const make = TableUtilities.entityGenerator;
  const entity = at("o'clock/é 語+%", {
    Text: make.String("é語😀"),
    Flag: make.Boolean(true),
    Int32: make.Int32(-7),
    Int64: make.Int64("9223372036854775807"),
    Double: make.Double(5),
    Endless: make.Double(Infinity),
    At: make.DateTime(new Date("2024-05-17T09:30:00.123Z")),
    Binary: make.Binary(Buffer.from([0, 255])),
    Guid: make.Guid("c9da6455-213d-42c9-9a79-3e9149a57833"),
  });
  const want = valuesOf(entity);
  assert.deepEqual(valuesOf(await call("insertEntity", "Types", entity, { echoContent: true })), want);
  const read = (payloadFormat) => call("retrieveEntity", "Types", entity.PartitionKey._, entity.RowKey._, { payloadFormat });
  const { FULL_METADATA, MINIMAL_METADATA, NO_METADATA } = TableUtilities.PayloadFormat;
  for (const format of [FULL_METADATA, MINIMAL_METADATA]) {
    const got = await read(format);
    assert.deepEqual([valuesOf(got), got.Int64.$, got.Guid.$], [want, "Edm.Int64", "Edm.Guid"]);
  }
  assert.deepEqual(valuesOf(await read(NO_METADATA)), { ...want, Endless: "Infinity", At: "2024-05-17T09:30:00.123Z", Binary: "AP8=" });

  const query = new TableQuery()
    .where("Text == ?string? && Flag == ?bool? && Int32 < ?int32?", want.Text, true, 0)
    .and("Int64 == ?int64? && Double == ?double? && At == ?date?", want.Int64, 5, want.At)
    .and("Binary == ?binary? && Guid == ?guid?", want.Binary, want.Guid);
  assert.deepEqual(await keysIn(call, "Types", query), ["o'clock/é 語+%"]);
});

test("ETags", async () => {
  await newTable("Versions");
  const first = await call("insertEntity", "Versions", at("p/r", { A: 1 }));
  await refused(call("insertEntity", "Versions", at("p/r")), 409, "EntityAlreadyExists");
  const second = await call("mergeEntity", "Versions", at("p/r", { B: 2, ...first }));
  await refused(call("replaceEntity", "Versions", at("p/r", first)), 412, "UpdateConditionNotSatisfied");
  await refused(call("deleteEntity", "Versions", at("p/r", first)), 412, "UpdateConditionNotSatisfied");
  const merged = await call("retrieveEntity", "Versions", "p", "r");
  assert.deepEqual([merged[".metadata"].etag, valuesOf(merged)], [second[".metadata"].etag, { A: 1, B: 2 }]);

  delete merged.A;
  const third = await call("replaceEntity", "Versions", merged);
  assert.deepEqual(valuesOf(await call("retrieveEntity", "Versions", "p", "r")), { B: 2 });
  await call("deleteEntity", "Versions", at("p/r", third));
  await refused(call("retrieveEntity", "Versions", "p", "r"), 404, "ResourceNotFound");
});

test("batches", async () => {
  await newTable("Batches", "p/gone");
  const version = await call("insertEntity", "Batches", at("p/merged", { A: 1 }));
  const batch = new TableBatch();
  batch.insertEntity(at("p/new", { B: "é語😀" }), { echoContent: true });
  batch.mergeEntity(at("p/merged", { B: 2, ...version }));
  batch.insertOrReplaceEntity(at("p/upserted", { B: 3 }));
  batch.deleteEntity(at("p/gone"));
  const answers = await call("executeBatch", "Batches", batch);
  const { entries } = await call("queryEntities", "Batches", null, null);
  assert.deepEqual(entries.map(valuesOf), [{ A: 1, B: 2 }, { B: "é語😀" }, { B: 3 }]);
  assert.deepEqual(answers.map(({ response }) => response.statusCode), [201, 204, 204, 204]);
  assert.deepEqual(valuesOf(answers[0].entity), { B: "é語😀" });
  assert.equal(answers[1].entity[".metadata"].etag, entries[0][".metadata"].etag);

  const stale = new TableBatch();
  stale.insertEntity(at("p/never"));
  stale.replaceEntity(at("p/merged", version));
  await assert.rejects(call("executeBatch", "Batches", stale), { code: "UpdateConditionNotSatisfied", message: /^1:/ });
  assert.deepEqual(await keysIn(call, "Batches"), ["p/merged", "p/new", "p/upserted"]);

  const retrieve = new TableBatch();
  retrieve.retrieveEntity("p", "merged");
  assert.deepEqual((await call("executeBatch", "Batches", retrieve)).map(({ entity }) => valuesOf(entity)), [{ A: 1, B: 2 }]);
});

test("paging", async () => {
  await newTable("Pages", "/", "a/1", "b/", "b/skip", "b/語", "é/1");
  const query = new TableQuery().select("PartitionKey", "RowKey").where("RowKey ne ?", "skip").top(2);
  const pages = [];
  let token = null;
  do {
    const page = await call("queryEntities", "Pages", query, token);
    pages.push(page.entries.map(keyOf));
    token = page.continuationToken;
  } while (token && pages.length < 5);
  assert.deepEqual(pages, [["/", "a/1"], ["b/", "b/語"], ["é/1"]]);
});

test("a table SAS", async () => {
  await newTable("Shared", "a/1", "b/1", "b/2", "c/1");
  const AccessPolicy = { Permissions: "ra", Expiry, StartPk: "b", StartRk: "2", EndPk: "b", EndRk: "9" };
  const guest = guestWith(service.generateSharedAccessSignature("Shared", { AccessPolicy }));
  const batch = new TableBatch();
  batch.insertEntity(at("b/3"));
  await guest("executeBatch", "Shared", batch);
  await refused(guest("insertEntity", "Shared", at("c/2")), 403, "AuthorizationFailure");
  await refused(guest("deleteEntity", "Shared", at("b/2")), 403, "AuthorizationPermissionMismatch");
  assert.deepEqual(await keysIn(guest, "Shared"), ["b/2", "b/3"]);
});

test("an account SAS", async () => {
  const AccessPolicy = { Services: "t", ResourceTypes: "co", Permissions: "rac", Expiry, IPAddressOrRange: "127.0.0.1" };
  const guest = guestWith(azure.generateAccountSharedAccessSignature(process.env.TRESTLE_ACCOUNT, process.env.TRESTLE_ACCOUNT_KEY, { AccessPolicy }));
  await guest("createTable", "ByGuest");
  await guest("insertEntity", "ByGuest", at("p/r"));
  await refused(guest("deleteTable", "ByGuest"), 403, "AuthorizationPermissionMismatch");
  assert.deepEqual(await keysIn(guest, "ByGuest"), ["p/r"]);
});

test("the connection string that trestle sas prints", async () => {
  await newTable("Printed", "p/r");
  const guest = azure.createTableService(process.env.TRESTLE_SAS_CONNECTION_STRING);
  assert.equal(guest.host.primaryHost, endpoint);
  assert.deepEqual(await keysIn(callsTo(guest), "Printed"), ["p/r"]);
});

test("access policies", async () => {
  await newTable("Policies", "p/r");
  const policies = { readers: { Start: new Date("2020-01-02Z"), Expiry, Permissions: "r" } };
  await call("setTableAcl", "Policies", policies);
  assert.deepEqual((await call("getTableAcl", "Policies")).signedIdentifiers, policies);
  const guest = guestWith(service.generateSharedAccessSignature("Policies", { Id: "readers" }));
  assert.deepEqual(await keysIn(guest, "Policies"), ["p/r"]);
  await call("setTableAcl", "Policies", {});
  await refused(keysIn(guest, "Policies"), 403, "AuthenticationFailed");
});

test("service properties", async () => {
  const properties = await call("getServiceProperties");
  properties.Logging.Write = true;
  properties.Cors = {
    CorsRule: [{ AllowedOrigins: ["https://app.example"], AllowedMethods: ["GET", "PUT"], AllowedHeaders: [], ExposedHeaders: [], MaxAgeInSeconds: 60 }],
  };
  await call("setServiceProperties", properties);
  assert.deepEqual(await call("getServiceProperties"), properties);
});
