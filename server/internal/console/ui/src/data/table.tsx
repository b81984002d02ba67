import { useState } from "preact/hooks";
import { callIn, type Place } from "../api";
import { Button, Copy } from "../controls";
import { counted, duration, whole } from "../format";
import { useLoad } from "../hooks";
import { dataLink, type Query } from "../route";
import { SasDialog } from "./access";
import { Count } from "./count";
import { EntityDialog } from "./editor";
import type { Entity, Keys } from "./entity";
import { ExportDialog } from "./export";
import { columnsOf, Grid } from "./grid";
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

export function TablePage({ place, query }: { place: Place; query: Query }) {
  const link = dataLink(place.account, place.table, query);
  const args = { ...query, select: query.select.split(/[\s,]+/).filter(Boolean) };
  // Only the page in sight is kept, with the token of each that led to it.
  const [trail, setTrail] = useState({ link, tokens: [] as string[] });
  const tokens = trail.link === link ? trail.tokens : [];
  const from = tokens.at(-1) ?? "";
  const { value, error, loading, round, reload } = useLoad(
    async (signal) => ({ ...(await callIn<Page>(place, "query", { ...args, from }, signal)), link, from }),
    [link, from],
  );
  const page = error ? undefined : value;
  const current = page?.link === link && page.from === from;

  const [open, setOpen] = useState<"settings" | "sas" | "export" | "add" | Keys>();
  const close = () => setOpen(undefined);
  const run = (next: Query) => {
    setTrail({ link, tokens: [] });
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
        <Button onClick={() => setOpen("settings")}>Settings</Button>
        <Button class="solid" onClick={() => setOpen("add")}>
          Add entity
        </Button>
      </div>
      <QueryForm query={query} error={loading ? undefined : error} onRun={run} />
      <div class="bar results">
        <p class="muted" role="status">
          {loading ? "Reading…" : page && statsOf(page)}
        </p>
        {page && <Count key={`${link} ${round}`} place={place} filter={query.filter} />}
        <nav class="row" aria-label="Pages">
          <Button disabled={tokens.length === 0} onClick={() => setTrail({ link, tokens: tokens.slice(0, -1) })}>
            Previous
          </Button>
          <span>Page {whole(tokens.length + 1)}</span>
          <Button disabled={!page?.next} onClick={() => current && setTrail({ link, tokens: [...tokens, page.next] })}>
            Next
          </Button>
        </nav>
      </div>
      {page && page.entities.length > 0 && <Grid key={`${page.link} ${page.from}`} entities={page.entities} onOpen={setOpen} />}
      {page?.entities.length === 0 && <p class="card blank">{whyEmpty(page, query, tokens.length > 0)}</p>}

      {open === "settings" && <SettingsDialog place={place} onClose={close} />}
      {open === "sas" && <SasDialog place={place} onClose={close} />}
      {open === "export" && <ExportDialog place={place} query={args} onClose={close} />}
      {(open === "add" || typeof open === "object") && (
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
  return query.filter ? "No entity matches the filter." : "This table has no entities yet.";
}
