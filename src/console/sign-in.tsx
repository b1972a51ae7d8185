import type { VNode } from 'preact';
import { ApiError, request, storedToken, storeToken } from './api.js';
import { Field, Form, type Values } from './forms.js';
import { Title } from './parts.js';

const REFUSED = 'This server does not know that token. Check that you copied all of it.';

export function SignIn({ onSignedIn }: { onSignedIn(this: void): void }): VNode {
  const signIn = async (values: Values): Promise<void> => {
    const token = values.token!.trim();
    // A header cannot carry anything else.
    if (!/^[!-~]+$/.test(token)) throw new Error(REFUSED);
    await request('me', { token }).catch((error: ApiError) => {
      throw error.status === 401 ? new Error(REFUSED) : error;
    });
    storeToken(token, values.remember !== undefined);
    onSignedIn();
  };
  return (
    <div class="panel sign-in">
      <Title>Sign in</Title>
      <Form onSend={signIn}>
        {storedToken() && (
          <p class="notice warn">Your token is no longer accepted. Sign in with a new one.</p>
        )}
        <Field
          label="Token"
          name="token"
          type="password"
          hint="Whoever runs this server can give you one."
          required
          focused
        />
        <label class="tick">
          <input type="checkbox" name="remember" /> Stay signed in on this device
        </label>
        <button class="primary">Sign in</button>
      </Form>
    </div>
  );
}
