import { useState } from "preact/hooks";
import { PoliciesButton } from "../access/policies";
import { callIn, type Place } from "../api";
import { Button, Copy } from "../controls";
import { counted, duration } from "../format";
import { HistoryButton, PastBanner } from "../history/as_of";
import { VersionsDialog } from "../history/versions";
import { useLoad } from "../hooks";
import { dataLink, type Position, type Query } from "../route";
import { SasDialog } from "./access";
import { Count } from "./count";
import { EntityDialog } from "./editor";
import type { Entity, Keys } from "./entity";
import { ExportDialog } from "./export";
import { columnsOf, Grid } from "./grid";
import { Pager } from "./pager";
import { QueryForm } from "./query_form";
import { SettingsDialog } from "./settings";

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
    counted(page.entities.length, "entity", "entities"),
    `Plan: ${page.plans.join(", ") || "nothing can match"}`,
    `${counted(page.rowsRead, "row")}${page.indexEntries ? ` and ${counted(page.indexEntries, "index entry", "index entries")}` : ""} read in ${counted(page.ranges, "range")}`,
    duration(page.seconds),
  ].join(" · ");

export function TablePage({ place, query: { page: pageNumber, from, ...query } }: { place: Place; query: Query & Position }) {
  const linkTo = (position?: Position) => dataLink(place.account, place.table, { ...query, ...position });
  const link = linkTo({ page: pageNumber, from });
  const args = { ...query, select: query.select.split(/[\s,]+/).filter(Boolean) };
  const { value, error, loading, round, reload } = useLoad(
    async (signal) => ({ ...(await callIn<Page>(place, "query", { ...args, from }, signal)), link }),
    [link],
  );
  const page = error ? undefined : value;

  const [open, setOpen] = useState<"settings" | "sas" | "export" | "add" | Keys>();
  const close = () => setOpen(undefined);
  /** Shows the first page of a query. */
  const run = (next: Query) => {
    if (dataLink(place.account, place.table, next) === link) reload();
    else location.hash = dataLink(place.account, place.table, next);
  };
  return (
    <>
      <div class="bar">
        <h1>{place.table}</h1>
        <Copy label="Copy link" text={() => location.href} />
        <Button onClick={() => setOpen("export")}>Export</Button>
        <Button onClick={() => setOpen("sas")}>Make a SAS</Button>
        <HistoryButton place={place} query={query} />
        {!query.asOf && (
          <>
            <PoliciesButton place={place} />
            <Button onClick={() => setOpen("settings")}>Settings</Button>
            <Button class="solid" onClick={() => setOpen("add")}>
              Add entity
            </Button>
          </>
        )}
      </div>
      {query.asOf && <PastBanner place={place} query={query} asOf={query.asOf} />}
      <QueryForm query={query} error={loading ? undefined : error} onRun={run} />
      <div class="bar results">
        <p class="muted" role="status">
          {loading ? "Reading…" : page && statsOf(page)}
        </p>
        {page && <Count key={`${linkTo()} ${round}`} place={place} filter={query.filter} asOf={query.asOf} />}
        <Pager at={{ page: pageNumber, from }} next={page?.next} current={page?.link === link} linkTo={linkTo} />
      </div>
      {page && page.entities.length > 0 && (
        <Grid key={page.link} entities={page.entities} verb={query.asOf ? "View" : "Edit"} onOpen={setOpen} />
      )}
      {page?.entities.length === 0 && <p class="card blank">{whyEmpty(page, query, from !== "")}</p>}

      {open === "settings" && <SettingsDialog place={place} onChange={reload} onClose={close} />}
      {open === "sas" && <SasDialog place={place} onClose={close} />}
      {open === "export" && <ExportDialog place={place} query={args} onClose={close} />}
      {query.asOf && typeof open === "object" && <VersionsDialog place={place} keys={open} asOf={query.asOf} onClose={close} />}
      {!query.asOf && (open === "add" || typeof open === "object") && (
        <EntityDialog
          key={JSON.stringify(open)}
          place={place}
          keys={open === "add" ? undefined : open}
          columns={columnsOf(page?.entities ?? [])}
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
