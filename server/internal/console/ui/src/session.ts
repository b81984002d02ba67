import { useLayoutEffect, useState } from "preact/hooks";

// The token is kept for this tab alone, and ends with it.
const tokenItem = "token";
// An issuer's token names no account, so the one that it was given for is kept beside it. An operator's is "".
const accountItem = "account";
// Whose page it is. It outlasts the token, as the page and its address do.
const holderItem = "holder";
// This changes at each sign-out.
const visitItem = "visit";

export interface Viewer {
  role: "developer" | "operator" | "account";
  account: string;
  credential: string;
  roles: string[];
}

interface Session {
  /** Rises whenever the page must start afresh. */
  round: number;
  viewer?: Viewer;
  /** Why the token was refused. The viewer's page is kept, out of sight, in case they sign in again. */
  lapse?: Error;
}

let session: Session = { round: 0 };
let redraw: (session: Session) => void = () => {};
let waiting: (() => void)[] = [];

function become(next: Session) {
  session = next;
  redraw(next);
}

/** Only the root of the page may use this. */
export function useSession() {
  const [state, setState] = useState(session);
  useLayoutEffect(() => void (redraw = setState), []);
  return state;
}

export const keptToken = () => sessionStorage.getItem(tokenItem);

export const keptAccount = () => sessionStorage.getItem(accountItem);

/** Waits out a lapse. If someone else signs in, it never ends: what waited must not go on in their name. */
export const signedIn = () => new Promise<void>((resolve) => (session.lapse ? waiting.push(resolve) : resolve()));

const holderOf = (viewer: Viewer) => JSON.stringify([viewer.credential, viewer.roles]);

export const hasOwnKey = (viewer: Viewer) => ["key/1", "key/2"].includes(viewer.credential);

/** A page may show rows and keys that another credential must not read. An account's own keys may read them all. */
function mayTakeOver(viewer: Viewer) {
  if (keptAccount() === null) return true;
  return keptAccount() === viewer.account && (sessionStorage.getItem(holderItem) === holderOf(viewer) || hasOwnKey(viewer));
}

export function begin(viewer: Viewer, token: string | null) {
  if (token !== null) {
    if (token !== keptToken() && !mayTakeOver(viewer)) signOut();
    sessionStorage.setItem(holderItem, holderOf(viewer));
    sessionStorage.setItem(tokenItem, token);
    sessionStorage.setItem(accountItem, viewer.account);
  }
  become({ round: session.round, viewer });
  for (const resume of waiting.splice(0)) resume();
}

export function lapse(reason: Error) {
  sessionStorage.removeItem(tokenItem);
  become({ ...session, lapse: reason });
}

/** Back must not lead to the links of someone who has signed out. A page can't delete them, so it stamps each with its visit. */
export function hideEarlierVisits() {
  const stamp = () => {
    const visit = sessionStorage.getItem(visitItem) ?? "";
    const isEarlier = history.state !== null && history.state !== visit;
    history.replaceState(visit, "", isEarlier ? location.pathname : undefined);
  };
  stamp();
  addEventListener("popstate", stamp);
}

/** Asks no node, which may not answer. */
export function signOut() {
  sessionStorage.clear();
  const visit = String(Date.now());
  sessionStorage.setItem(visitItem, visit);
  history.replaceState(visit, "", location.pathname);
  waiting = [];
  become({ round: session.round + 1 });
}
