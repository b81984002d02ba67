import { useState } from "preact/hooks";
import { call, isBadCredential } from "./api";
import { Button, Field, Form, Problem } from "./controls";
import { Dialog } from "./dialog";
import { useAction, useLoad } from "./hooks";
import { begin, hasOwnKey, keptAccount, keptToken, lapse, signOut, type Viewer } from "./session";

// A node that can't sign someone in says why within 5 seconds.
const answerTimeout = 15_000;

const ask = <T,>(path: string, args: object, token: string | null, signal: AbortSignal) =>
  call<T>(path, args, { token, signal: AbortSignal.any([signal, AbortSignal.timeout(answerTimeout)]) });

async function adopt(token: string | null, account: string, signal: AbortSignal) {
  begin(await ask<Viewer>("session", { account }, token, signal), token);
}

/** Goes on with the tab's session, if it has one or needs none, and otherwise asks for a credential. */
export function Resume({ reason }: { reason?: Error }) {
  const { error, loading, reload } = useLoad(async (signal) => {
    const token = keptToken();
    await adopt(token, keptAccount() ?? "", signal).catch((failure) => {
      if (token !== null && isBadCredential(failure)) lapse(failure);
      throw failure;
    });
  }, []);
  if (!loading && isBadCredential(error)) return <SignIn reason={reason} />;
  return (
    <>
      {loading ? (
        <p class="card blank" aria-busy="true">
          Connecting…
        </p>
      ) : (
        <Problem error={error} />
      )}
      <div class="row">
        {!loading && <Button onClick={reload}>Try again</Button>}
        {keptToken() !== null && <Button onClick={signOut}>Sign out</Button>}
      </div>
    </>
  );
}

export function SignIn({ reason }: { reason?: Error }) {
  return (
    <>
      <Problem error={reason} />
      <AccountSignIn />
      <OperatorSignIn />
    </>
  );
}

/** It is a dialog so as to be above any that the hidden page has open. */
export function SignInAgain({ viewer, reason }: { viewer: Viewer; reason: Error }) {
  return (
    <Dialog title="Your session has ended">
      <Problem error={reason} />
      <p>
        Sign in again {hasOwnKey(viewer) ? `with one of the two keys of ${viewer.account}` : `as ${viewer.credential}`} to go on
        where you were. What you had typed is kept until you sign out or reload, or someone else signs in.
      </p>
      {viewer.account ? <AccountSignIn /> : <OperatorSignIn />}
      <footer>
        <Button onClick={signOut}>Sign out</Button>
      </footer>
    </Dialog>
  );
}

// A key is base64, which has no dots.
const isJWT = (text: string) => text.split(".").length === 3;

function AccountSignIn() {
  const [account, setAccount] = useState(keptAccount() ?? "");
  const [key, setKey] = useState("");
  const { error, run } = useAction();
  const signIn = async (signal: AbortSignal) => {
    const typed = { account: account.trim(), key: key.trim() };
    const token = isJWT(key)
      ? encodeURIComponent(typed.key)
      : (await ask<{ token: string }>("sign-in", typed, null, signal)).token;
    await adopt(token, typed.account, signal);
  };
  return (
    <Form class="card stack" onSubmit={() => run(signIn)}>
      <h1>Sign in to an account</h1>
      <Field label="Account" value={account} onInput={setAccount} required />
      <Field label="Key or bearer token" value={key} onInput={setKey} required secret />
      <Problem error={error} />
      <button class="solid">Sign in</button>
    </Form>
  );
}

function OperatorSignIn() {
  const [typed, setTyped] = useState("");
  const { error, run } = useAction();
  const signIn = (signal: AbortSignal) => adopt(encodeURIComponent(typed.trim()), "", signal);
  return (
    <Form class="card stack" onSubmit={() => run(signIn)}>
      <h2>Look at the cluster</h2>
      <Field label="Operator's token" value={typed} onInput={setTyped} required secret />
      <p class="muted">
        <code>trestle cluster token</code> makes one. A bearer token with a role in the cluster will do too.
      </p>
      <Problem error={error} />
      <button>Use token</button>
    </Form>
  );
}
