import { hasCode } from "../api";
import { Problem } from "../controls";

/** The server's message names only the command that turns history on. */
export function HistoryProblem({ error }: { error?: Error }) {
  return (
    <>
      <Problem error={error} />
      {hasCode(error, "HistoryNotEnabled") && <p class="muted">An owner can also turn history on in the table's Settings.</p>}
    </>
  );
}
