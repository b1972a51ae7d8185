/*! The console includes Preact (MIT, Jason Miller), Zod (MIT, Colin McDonnell) and jsdiff (BSD-3-Clause, Kevin Decker). */
import { render, type VNode } from 'preact';
import { useEffect, useErrorBoundary } from 'preact/hooks';
import { ApiError, forgetToken, request, storedToken } from './api.js';
import { type Caller, CallerContext, useCaller, useCan } from './caller.js';
import { Inbox } from './inbox.js';
import { Progress, Title } from './parts.js';
import { usePolled } from './polling.js';
import { type Route, useRoute } from './routing.js';
import { RunList } from './run-list.js';
import { RunPage } from './run-page.js';
import { SignIn } from './sign-in.js';
import { StartPage } from './start-page.js';
import { showControlCharacters } from './text.js';

/** Null where a token is needed. A server with none, or one that knows the caller by a cookie, asks for nothing. */
async function whoAmI(signal: AbortSignal): Promise<Caller | null> {
  try {
    return (await (await request('me', { signal, token: storedToken() })).json()) as Caller;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  }
}

function Console(): VNode {
  const me = usePolled('me', whoAmI);
  const route = useRoute();
  useEffect(() => addEventListener('unauthorized', me.refresh), []);
  const signOut = (): void => {
    forgetToken();
    location.reload();
  };
  return (
    <CallerContext.Provider value={me.value ?? { can: [] }}>
      <header class="bar">
        <b class="brand">perdure</b>
        <Navigation page={route.page} />
        {me.value && storedToken() && (
          <p class="who">
            <span>{[me.value.name, me.value.tenant].filter(Boolean).join(' · ')}</span>
            <button type="button" class="quiet" onClick={signOut}>
              Sign out
            </button>
          </p>
        )}
      </header>
      <main>
        {!me.value && <Progress of={me} what="the console" />}
        {me.value === null && <SignIn onSignedIn={me.refresh} />}
        {me.value && <Page key={`${route.page}/${route.id}`} route={route} />}
      </main>
    </CallerContext.Provider>
  );
}

function Navigation({ page }: { page: string }): VNode | null {
  const mayStart = useCan('start', 'read');
  if (!useCan('read')) return null;
  const link = (to: string, text: string): VNode => (
    <a href={`#/${to}`} aria-current={page === to ? 'page' : undefined}>
      {text}
    </a>
  );
  return (
    <nav>
      {link('', 'Inbox')}
      {link('runs', 'Runs')}
      {mayStart && link('new', 'New run')}
    </nav>
  );
}

function Page({ route: { page, id, query } }: { route: Route }): VNode {
  const { can } = useCaller();
  const [fault] = useErrorBoundary() as [Error | undefined, unknown];
  if (fault) return <Refusal title="This page failed">{`${fault.message}. Reload it to try again.`}</Refusal>;
  const missing = page === 'new' && !can.includes('start') ? 'start' : !can.includes('read') && 'read';
  if (missing)
    return (
      <Refusal title={`You may not ${missing} runs`}>
        {`Ask whoever runs this server for a token with the right to ${missing}.`}
      </Refusal>
    );
  if (page === '') return <Inbox />;
  if (page === 'runs') return id ? <RunPage id={id} /> : <RunList query={query} />;
  if (page === 'new') return <StartPage />;
  return <Refusal title="There is no such page">Check the link, or go to the inbox.</Refusal>;
}

function Refusal({ title, children }: { title: string; children: string }): VNode {
  return (
    <>
      <Title>{title}</Title>
      <p>{children}</p>
    </>
  );
}

showControlCharacters();
render(<Console />, document.body);
