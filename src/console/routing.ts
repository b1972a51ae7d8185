import { useEffect, useState } from 'preact/hooks';

/** Routes live in the hash, so the server has one page to serve: `#/runs/ID`, `#/runs?status=failed`. */
export interface Route {
  page: string;
  id: string;
  query: URLSearchParams;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, page = '', id = '', query] = /^#\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { page, id: decoded(id), query: new URLSearchParams(query) };
}

export function runLink(id: string): string {
  return `#/runs/${encodeURIComponent(id)}`;
}

/** A link that was typed or cut short may hold a bare `%`. */
function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
