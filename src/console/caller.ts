import { createContext } from 'preact';
import { useContext } from 'preact/hooks';

type Right = 'start' | 'read' | 'approve' | 'control' | 'budget' | 'delete';

/** The answer of `GET /me`. */
export interface Caller {
  name?: string;
  tenant?: string;
  can: Right[];
}

export const CallerContext = createContext<Caller>({ can: [] });

export function useCaller(): Caller {
  return useContext(CallerContext);
}

/** The server has the last word. This only keeps the console from offering what it would refuse. */
export function useCan(...rights: Right[]): boolean {
  const { can } = useCaller();
  return rights.every((right) => can.includes(right));
}
