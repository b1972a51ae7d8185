import type { z } from 'zod';
import { UsageError } from '../core/errors.js';
import { isRecord } from '../core/json.js';
import { oneLine, printable } from '../core/text.js';
import { validate, type Fault, type KeyPath } from './faults.js';

const MAX_DEPTH = 100;

/** Settings as a user wrote them, and where each one stands. */
export class Document {
  private readonly value: unknown;

  constructor(
    private readonly name: string,
    value: unknown,
    private readonly lineOf: (path: KeyPath) => number | undefined = () => undefined,
  ) {
    this.value = this.copy(value, 0);
  }

  at(path: KeyPath): unknown {
    return path.reduce<unknown>(
      (value, key) =>
        value instanceof Object && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined,
      this.value,
    );
  }

  /** Validates the value at a path. A key left blank is dropped, except where null is a valid value. */
  read<T>(schema: z.ZodType<T>, base: KeyPath = []): T {
    const result = validate(schema, this.at(base));
    if ('data' in result) return result.data;
    const faults = result.faults.map((fault) => ({ ...fault, path: [...base, ...fault.path] }));
    if (faults.filter((fault) => this.dropBlank(fault)).length > 0) return this.read(schema, base);
    // A misspelt key also makes the right one go missing, so unknown keys come first.
    const { path, message, unknownKey } = faults.find((fault) => fault.unknownKey) ?? (faults[0] as Fault);
    throw new UsageError(this.describe(path, message, unknownKey ? path.slice(0, -1) : path));
  }

  /** `file:line: key: message`, on one line. */
  describe(path: KeyPath, message: string, subject: KeyPath = path): string {
    const line = this.lineOf(path);
    const keys = subject.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
    const parts = [line ? `${this.name}:${line}` : this.name, oneLine(keys.replace(/^\./, ''), 160), message];
    return printable(oneLine(parts.filter(Boolean).join(': '), 2000));
  }

  error(path: KeyPath, message: string): UsageError {
    return new UsageError(this.describe(path, message));
  }

  private dropBlank({ path, unknownKey }: Fault): boolean {
    const parent = this.at(path.slice(0, -1));
    if (unknownKey || this.at(path) !== null || !isRecord(parent)) return false;
    return delete parent[String(path.at(-1))];
  }

  /** Leaves a caller's object untouched, and drops its undefined keys so that they override nothing. */
  private copy(value: unknown, depth: number): unknown {
    if (depth > MAX_DEPTH) throw this.error([], `holds itself or nests over ${MAX_DEPTH} deep; flatten it`);
    if (Array.isArray(value)) return value.map((item) => this.copy(item, depth + 1));
    if (!isRecord(value) || ![Object.prototype, null].includes(Object.getPrototypeOf(value))) return value;
    const entries = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(entries.map(([key, item]) => [key, this.copy(item, depth + 1)]));
  }
}
