import { Button, Cancel, Dialog, headings, Problem, Sheet } from "../controls";
import { useAction } from "../hooks";
import { type Entity, named, type Property, same } from "./entity";
import { Value } from "./value";

interface Props {
  opened: Property[];
  mine: Property[];
  theirs: Entity | null;
  deleting: boolean;
  /** Set if the user has answered a conflict already, and the entity changed meanwhile. */
  again: boolean;
  onInsist: (signal: AbortSignal) => Promise<void>;
  onDiscard: () => void;
  onBack: () => void;
}

export function Conflict({ opened, mine, theirs, deleting, again, onInsist, onDiscard, onBack }: Props) {
  const { busy, error, run } = useAction();
  const versions = [deleting ? [] : mine, theirs?.properties ?? []];
  const names = [...new Set([opened, ...versions].flat().map((p) => p.name))];
  return (
    <Dialog title={`Someone else has ${theirs ? "changed" : "deleted"} this entity`} wide onClose={onBack}>
      {again && (
        <p class="problem" role="alert">
          The entity has changed again since you last looked. Check it before you choose.
        </p>
      )}
      <p>Nothing of yours was saved. What each of you changed is marked.</p>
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
          Keep theirs
        </Button>
        <Button class={deleting ? "danger solid" : "solid"} onClick={() => run(onInsist)}>
          {deleting ? "Delete it anyway" : theirs ? "Apply my changes to theirs" : "Add mine again"}
        </Button>
      </footer>
    </Dialog>
  );
}
