import { Button, headings, Problem, Sheet } from "../controls";
import { Cancel, Dialog } from "../dialog";
import { useAction } from "../hooks";
import { named, type Property, same } from "./entity";
import type { Clash } from "./saving";
import { Value } from "./value";

interface Props extends Clash {
  opened: Property[];
  mine: Property[];
  onInsist: (signal: AbortSignal) => Promise<void>;
  onDiscard: () => void;
  onBack: () => void;
}

export function Conflict({ opened, mine, theirs, deleting, inDoubt, round, onInsist, onDiscard, onBack }: Props) {
  const { busy, error, run } = useAction();
  const versions = [deleting ? [] : mine, theirs?.properties ?? []];
  const names = [...new Set([opened, ...versions].flat().map((p) => p.name))];
  const fate = theirs ? "changed" : "deleted";
  return (
    <Dialog title={inDoubt ? `This entity has been ${fate}` : `Someone else has ${fate} this entity`} wide onClose={onBack}>
      {round > 1 && (
        <p class="problem" role="alert">
          The entity has changed again since you last looked. Check it before you choose.
        </p>
      )}
      <p>
        {inDoubt
          ? "Your earlier save got no answer, and may have been made. This one was not. What differs from the entity as you opened it is marked."
          : "Nothing of yours was saved. What each of you changed is marked."}
      </p>
      <Sheet label="Versions" class="versions" head={headings("Property", "As opened", "Yours", "Stored now")}>
        {names.map((name) => (
          <tr key={name}>
            <th scope="row">{name}</th>
            <td>
              <Value property={named(opened, name)} typed uncut />
            </td>
            {versions.map((version, i) => (
              <td key={i} class={same(named(version, name), named(opened, name)) ? undefined : "changed"}>
                <Value property={named(version, name)} typed uncut />
              </td>
            ))}
          </tr>
        ))}
      </Sheet>
      <Problem error={error} />
      <footer>
        <Cancel class="apart">Back</Cancel>
        <Button disabled={busy} onClick={onDiscard}>
          {inDoubt ? "Keep what is stored" : "Keep theirs"}
        </Button>
        <Button class={deleting ? "danger solid" : "solid"} onClick={() => run(onInsist)}>
          {deleting
            ? "Delete it anyway"
            : !theirs
              ? "Add mine again"
              : inDoubt
                ? "Apply my changes"
                : "Apply my changes to theirs"}
        </Button>
      </footer>
    </Dialog>
  );
}
