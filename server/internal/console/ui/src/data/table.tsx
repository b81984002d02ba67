import { useRef, useState } from "preact/hooks";
import { PoliciesButton } from "../access/policies";
import { callIn, type Place } from "../api";
import { Button, Copy } from "../controls";
import { counted, duration, entityCount, whole } from "../format";
import { HistoryButton, PastBanner } from "../history/as_of";
import { VersionsDialog } from "../history/versions";
import { useLoad } from "../hooks";
import { dataLink, type Position, type Query } from "../route";
import { type Abilities, hasName, type Permits } from "./abilities";
import { SasDialog } from "./access";
import { ColumnsDialog, columnsOf, namesIn, selectsAll } from "./columns";
import { Count } from "./count";
import { DeleteDialog } from "./delete";
import { EntityDialog } from "./editor";
import type { Entity, Keys } from "./entity";
import { ExportDialog } from "./export";
import { Grid, type Widths } from "./grid";
import { ImportDialog } from "./import";
import { Pager } from "./pager";
import { QueryForm } from "./query_form";
import { useSelection } from "./selection";
import { SettingsDialog } from "./settings";
import { IndexOffer, lackOfIndex, nextOrder, orderOf } from "./sort";
import "./table.css";

interface Page {
  entities: Entity[];
  next: string;
  plans: string[];
  rowsRead: number;
  indexEntries: number;
  ranges: number;
  seconds: number;
}

const statsOf = (page: Page) =>
  [
    entityCount(page.entities.length),
    `Plan: ${page.plans.join(", ") || "nothing can match"}`,
    `${counted(page.rowsRead, "row")}${page.indexEntries ? ` and ${counted(page.indexEntries, "index entry", "index entries")}` : ""} read in ${counted(page.ranges, "range")}`,
    duration(page.seconds),
  ].join(" · ");

type Opened = "settings" | "sas" | "export" | "export chosen" | "delete" | "import" | "columns" | "add" | Keys;

export function TablePage({ place, query: { page: pageNumber, from, ...query } }: { place: Place; query: Query & Position }) {
  const linkTo = (position?: Position) => dataLink(place.account, place.table, { ...query, ...position });
  const link = linkTo({ page: pageNumber, from });
  const select = namesIn(query.select);
  const { value, error, loading, round, reload } = useLoad(
    async (signal) => ({
      ...(await callIn<Page>(place, "query", { ...query, select, from }, signal)),
      link,
      select,
      asOf: query.asOf,
    }),
    [link],
  );
  // The last page stays while the next is read, but the present must never pass for the past, or the past for the present.
  const page = error || value?.asOf !== query.asOf ? undefined : value;
  const entities = page?.entities ?? [];
  const { value: abilities } = useLoad(
    (signal) => callIn<Abilities>(place, "abilities", { filter: query.filter }, signal),
    [query.filter, round],
  );
  const ignoreCase = abilities?.ignoreCase;
  const may = (action: keyof Permits) => !query.asOf && abilities?.may[action] !== false;
  const selection = useSelection(entities, page?.link);
  const [widths, setWidths] = useState<Widths>(new Map());
  const typed = useRef<Query>(query);

  const [open, setOpen] = useState<Opened>();
  const close = () => setOpen(undefined);
  /** Shows the first page of a query. */
  const run = (next: Query) => {
    if (dataLink(place.account, place.table, next) === link) reload();
    else location.hash = dataLink(place.account, place.table, next);
  };

  const [unindexed, offerIndex] = useState<{ name: string; orderBy: string }>();
  const order = orderOf(query.orderBy);
  const orderIfBy = (name: string) => (hasName([order.name], name, ignoreCase) ? order : undefined);
  const sort = (name: string) => {
    const orderBy = nextOrder(name, orderIfBy(name));
    if (orderBy && abilities && !hasName(abilities.orders, name, ignoreCase)) offerIndex({ name, orderBy });
    else run({ ...query, orderBy });
  };
  const failure = loading ? undefined : error;
  const lack = lackOfIndex(failure);
  return (
    <>
      <div class="bar">
        <h1>{place.table}</h1>
        <Copy label="Copy link" text={() => location.href} />
        {may("insert") && <Button onClick={() => setOpen("import")}>Import</Button>}
        <Button onClick={() => setOpen("export")}>Export</Button>
        <Button onClick={() => setOpen("sas")}>Make a SAS</Button>
        <HistoryButton place={place} query={query} />
        {!query.asOf && (
          <>
            <PoliciesButton place={place} />
            <Button onClick={() => setOpen("settings")}>Settings</Button>
          </>
        )}
        {may("insert") && (
          <Button class="solid" onClick={() => setOpen("add")}>
            Add entity
          </Button>
        )}
      </div>
      {query.asOf && <PastBanner place={place} query={query} asOf={query.asOf} />}
      <QueryForm
        query={query}
        typed={typed}
        error={lack ?? failure}
        matchedNothing={!loading && page?.entities.length === 0}
        onRun={run}
        table={{ place, shown: entities, extendedTypes: abilities?.extendedTypes, ignoreCase }}
      />
      {lack && <Button onClick={() => offerIndex({ name: order.name, orderBy: query.orderBy })}>Make an index</Button>}
      <div class="bar results">
        <p class="muted" role="status">
          {loading ? "Reading…" : selection.chosen.length ? `${whole(selection.chosen.length)} selected` : page && statsOf(page)}
        </p>
        {selection.chosen.length > 0 && <Button onClick={() => setOpen("export chosen")}>Export selected</Button>}
        {selection.chosen.length > 0 && may("delete") && (
          <Button class="danger" onClick={() => setOpen("delete")}>
            Delete selected
          </Button>
        )}
        <Button onClick={() => setOpen("columns")}>Columns</Button>
        {page && <Count key={`${linkTo()} ${round}`} place={place} filter={query.filter} asOf={query.asOf} />}
        <Pager at={{ page: pageNumber, from }} next={page?.next} current={page?.link === link} linkTo={linkTo} />
      </div>
      {page && page.entities.length > 0 && (
        <Grid
          link={page.link}
          entities={page.entities}
          withTimestamp={selectsAll(page.select) || hasName(page.select, "Timestamp", ignoreCase)}
          selection={selection}
          widths={widths}
          verb={may("edit") ? "Edit" : "View"}
          orderBy={orderIfBy}
          onSort={query.asOf ? undefined : sort}
          onResize={setWidths}
          onOpen={setOpen}
          onDelete={may("delete") ? () => setOpen("delete") : undefined}
        />
      )}
      {page?.entities.length === 0 && <p class="card blank">{whyEmpty(page, query, from !== "")}</p>}

      {open === "settings" && <SettingsDialog place={place} onChange={reload} onClose={close} />}
      {open === "sas" && <SasDialog place={place} onClose={close} />}
      {(open === "export" || open === "export chosen") && (
        <ExportDialog
          place={place}
          ran={query}
          typed={typed.current}
          chosen={open === "export" ? undefined : selection.chosen}
          onClose={close}
        />
      )}
      {open === "delete" && <DeleteDialog place={place} entities={selection.chosen} onChange={reload} onClose={close} />}
      {open === "import" && <ImportDialog place={place} mostBytes={abilities?.importBytes} onChange={reload} onClose={close} />}
      {open === "columns" && (
        <ColumnsDialog
          place={place}
          shown={entities}
          select={select}
          ignoreCase={ignoreCase}
          onChoose={(select) =>
            (location.hash = dataLink(place.account, place.table, { ...query, select, page: pageNumber, from }))
          }
          onClose={close}
        />
      )}
      {unindexed && (
        <IndexOffer
          place={place}
          name={unindexed.name}
          mayAlter={may("alter")}
          onChange={reload}
          onReady={() => run({ ...query, orderBy: unindexed.orderBy })}
          onClose={() => offerIndex(undefined)}
        />
      )}
      {query.asOf && typeof open === "object" && <VersionsDialog place={place} keys={open} asOf={query.asOf} onClose={close} />}
      {!query.asOf && (open === "add" || typeof open === "object") && (
        <EntityDialog
          key={JSON.stringify(open)}
          place={place}
          keys={open === "add" ? undefined : open}
          columns={columnsOf(entities)}
          onClose={close}
          onChange={reload}
        />
      )}
    </>
  );
}

function whyEmpty(page: Page, query: Query, later: boolean) {
  if (page.next) return "Nothing matched in this part of the table. Next reads on.";
  if (later) return "There are no more entities.";
  if (query.asOf && !query.filter) return "This table had no entities at that moment.";
  return query.filter ? "No entity matches the filter." : "This table has no entities yet.";
}
