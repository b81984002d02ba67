"""Tests with the asyncio client of azure-data-tables, which has its own transport and its own code for batches."""

import asyncio
import os
import unittest
from datetime import datetime, timezone
from uuid import UUID

from azure.core.credentials import AzureSasCredential
from azure.core.exceptions import HttpResponseError, ResourceExistsError, ResourceModifiedError, ResourceNotFoundError
from azure.data.tables import (
    EdmType,
    EntityProperty,
    RequestTooLargeError,
    TableAccessPolicy,
    TableTransactionError,
    UpdateMode,
    generate_table_sas,
)
from azure.data.tables.aio import TableClient, TableServiceClient
from test_sdk import CONNECTION, EXPIRY, at, keys_of, unchanged_since


async def collect(items):
    return [item async for item in items]


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.service = await self.connect(CONNECTION)
        self.table = await self.service.create_table("Main")
        self.addAsyncCleanup(self.service.delete_table, "Main")

    async def connect(self, connection):
        return await self.enterAsyncContext(TableServiceClient.from_connection_string(connection, retry_total=0))

    async def fill(self, *keys):
        await asyncio.gather(*(self.table.create_entity(at(key)) for key in keys))

    async def test_tables(self):
        with self.assertRaises(ResourceExistsError):
            await self.service.create_table("MAIN")
        self.assertEqual([table.name async for table in self.service.query_tables("TableName ge 'M'")], ["Main"])

    async def test_types(self):
        # aiohttp encodes a path anew, and the signature must hold all the same.
        entity = at(
            "o'clock (1)/é 語+%~:@,",
            Text="é語😀",
            Flag=True,
            Whole=5.0,
            Int64=EntityProperty(2**63 - 1, EdmType.INT64),
            At=datetime(2024, 5, 17, 9, 30, 0, 123456, timezone.utc),
            Binary=b"\x00\xff",
            Guid=UUID(int=7),
        )
        await self.table.upsert_entity(entity)
        self.assertEqual(await self.table.get_entity(entity["PartitionKey"], entity["RowKey"]), entity)
        found = self.table.query_entities("RowKey eq @key", parameters={"key": entity["RowKey"]})
        self.assertEqual(await collect(found), [entity])

    async def test_etags(self):
        first = await self.table.create_entity(at("p/r", A=1))
        racers = [self.table.update_entity(at("p/r", B=n), **unchanged_since(first)) for n in range(8)]
        outcomes = await asyncio.gather(*racers, return_exceptions=True)
        [winner] = [n for n, outcome in enumerate(outcomes) if not isinstance(outcome, ResourceModifiedError)]
        self.assertEqual(await self.table.get_entity("p", "r"), at("p/r", A=1, B=winner))
        await self.table.delete_entity("p", "r", **unchanged_since(outcomes[winner]))
        with self.assertRaises(ResourceNotFoundError):
            await self.table.get_entity("p", "r")

    async def test_batches(self):
        await self.fill("p/gone", "p/kept")
        await self.table.submit_transaction([
            ("create", at("p/é語", A="😀")),
            ("update", at("p/kept", B=2), {"mode": UpdateMode.MERGE}),
            ("delete", at("p/gone")),
        ])
        with self.assertRaises(TableTransactionError) as caught:
            await self.table.submit_transaction([("create", at("p/never")), ("create", at("p/kept"))])
        self.assertEqual((caught.exception.index, caught.exception.error_code), (1, "EntityAlreadyExists"))
        with self.assertRaises(RequestTooLargeError):
            await self.table.submit_transaction([("create", at(f"p/{i}", Blob=bytes(60_000))) for i in range(100)])
        self.assertEqual(await collect(self.table.list_entities()), [at("p/kept", B=2), at("p/é語", A="😀")])

    async def test_paging(self):
        await self.fill("a/", "a/é", "b/", "語/1", "語/2")
        pages = [keys_of(await collect(page)) async for page in self.table.list_entities(results_per_page=2).by_page()]
        self.assertEqual(pages, [["a/", "a/é"], ["b/", "語/1"], ["語/2"]])
        self.assertEqual(await collect(self.table.list_entities(results_per_page=0)), [])

    async def test_sas_and_access_policies(self):
        await self.fill("a/1", "b/1")
        printed = await self.connect(os.environ["TRESTLE_SAS_CONNECTION_STRING"])
        self.assertEqual(keys_of(await collect(printed.get_table_client("Main").list_entities())), ["a/1", "b/1"])

        await self.table.set_table_access_policy({"readers": TableAccessPolicy(expiry=EXPIRY, permission="r")})
        self.assertEqual((await self.table.get_table_access_policy())["readers"].permission, "r")
        sas = generate_table_sas(self.service.credential, "Main", policy_id="readers", start_pk="b")
        token = AzureSasCredential(sas)
        async with TableClient(os.environ["TRESTLE_ENDPOINT"], "Main", credential=token, retry_total=0) as guest:
            self.assertEqual(keys_of(await collect(guest.list_entities())), ["b/1"])
            with self.assertRaisesRegex(HttpResponseError, "AuthorizationPermissionMismatch"):
                await guest.create_entity(at("b/2"))


if __name__ == "__main__":
    unittest.main()
