// The token is kept for this tab alone, and ends with it.
const tokenItem = "token";
// An issuer's token names no account, so the one that it was given for is kept beside it.
const accountItem = "account";

export class ApiError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const hasCode = (error: unknown, code: string) => error instanceof ApiError && error.code === code;

/** Has a "change" when the token is set, dropped or refused. */
export const session = new EventTarget();

export const isBadCredential = (error: unknown) =>
  hasCode(error, "AuthenticationFailed") || hasCode(error, "InvalidAuthenticationInfo");

export const tokenAccount = () => sessionStorage.getItem(accountItem) ?? "";

export function setToken(token: string | null, account = "") {
  sessionStorage.setItem(accountItem, account);
  if (token === null) sessionStorage.removeItem(tokenItem);
  else sessionStorage.setItem(tokenItem, token);
  session.dispatchEvent(new Event("change"));
}

// The server gives up after 30 seconds, so a longer silence is a lost node.
const requestTimeout = 90_000;

interface Options {
  token?: string;
  signal?: AbortSignal;
}

async function post<T>(path: string, args: object, read: (response: Response) => Promise<T>, options: Options): Promise<T> {
  const kept = sessionStorage.getItem(tokenItem);
  const token = options.token ?? kept;
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(args),
    signal: AbortSignal.any([AbortSignal.timeout(requestTimeout), ...(options.signal ? [options.signal] : [])]),
  };
  let failure: { code: string; message: string };
  try {
    const response = await fetch(`api/${path}`, request);
    if (response.ok) return await read(response);
    failure = await response.json();
  } catch {
    throw new ApiError("Unreachable", "This node did not answer.");
  }
  const error = new ApiError(failure.code, failure.message);
  if (isBadCredential(error) && kept !== null && token === kept) setToken(null);
  throw error;
}

export const call = <T>(path: string, args: object = {}, options: Options = {}) =>
  post<T>(path, args, (response) => response.json(), options);

/** Where a call about data goes. The table is empty for the account as a whole. */
export interface Place {
  account: string;
  table: string;
}

const pathIn = (place: Place, name: string) => `accounts/${encodeURIComponent(place.account)}/${name}`;

/** For a call that changes nothing. */
export const callIn = <T = null>(place: Place, name: string, args: object = {}, signal?: AbortSignal) =>
  call<T>(pathIn(place, name), { table: place.table, ...args }, { signal });

export const fileFrom = (place: Place, name: string, args: object, signal?: AbortSignal) =>
  post(pathIn(place, name), { table: place.table, ...args }, (response) => response.blob(), { signal });

/** Says whether a write that failed like this may have been made all the same. */
export const isUncertain = (error: unknown) =>
  ["Unreachable", "OperationTimedOut", "InternalError"].some((code) => hasCode(error, code));

const writes = new Set<{ signal: AbortSignal }>();

/** Says whether anyone is waiting for a write. */
export const isWriting = () => [...writes].some(({ signal }) => !signal.aborted);

/**
 * For a call that changes something. Once sent it can't be taken back, so the signal does not stop it:
 * it only keeps the caller from going on afterwards, to close or open something that the user has since left.
 */
export async function write<T = null>(path: string, args: object, signal: AbortSignal) {
  signal.throwIfAborted();
  const waiter = { signal };
  writes.add(waiter);
  try {
    const result = await call<T>(path, args);
    signal.throwIfAborted();
    return result;
  } catch (error) {
    if (isUncertain(error) && error instanceof Error && !error.message.includes("may or may not"))
      error.message += " The change may or may not have been made.";
    throw error;
  } finally {
    writes.delete(waiter);
  }
}

export const writeIn = <T = null>(place: Place, name: string, args: object, signal: AbortSignal) =>
  write<T>(pathIn(place, name), { table: place.table, ...args }, signal);
