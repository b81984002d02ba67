import { useState } from "preact/hooks";
import { call, setToken } from "./api";
import { Field, Form, Problem } from "./controls";
import { useAction } from "./hooks";

export function SignIn() {
  return (
    <>
      <AccountSignIn />
      <OperatorSignIn />
    </>
  );
}

async function adoptToken(typed: string, account: string) {
  const token = encodeURIComponent(typed);
  await call("session", { account }, { token });
  setToken(token, account);
}

// A key is base64, which has no dots.
const isJWT = (text: string) => text.split(".").length === 3;

function AccountSignIn() {
  const [account, setAccount] = useState("");
  const [key, setKey] = useState("");
  const { error, run } = useAction();
  const signIn = async () => {
    if (isJWT(key)) return adoptToken(key.trim(), account.trim());
    setToken((await call<{ token: string }>("sign-in", { account: account.trim(), key: key.trim() })).token);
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
  const signIn = () => adoptToken(typed.trim(), "");
  return (
    <Form class="card stack" onSubmit={() => run(signIn)}>
      <h2>Or look at the cluster</h2>
      <Field label="Operator's token" value={typed} onInput={setTyped} required secret />
      <p class="muted">
        <code>trestle cluster token</code> makes one. A bearer token with a role in the cluster will do too.
      </p>
      <Problem error={error} />
      <button>Use token</button>
    </Form>
  );
}
