import type { ComponentChildren, JSX, VNode } from 'preact';
import { useEffect, useId, useRef, useState } from 'preact/hooks';

/** A form's fields by name, and under `choice` the value of the button that sent it. */
export type Values = Record<string, string | undefined>;

interface FormProps {
  /** What it throws is shown, and the fields keep what was typed. */
  onSend(this: void, values: Values): unknown;
  class?: string;
  children: ComponentChildren;
}

export function Form({ onSend, class: className = 'stack', children }: FormProps): VNode {
  const [error, setError] = useState('');
  const [busy, setBusy] = useState(false);
  const send = async (form: HTMLFormElement, button: HTMLElement | null): Promise<void> => {
    if (busy) return;
    setBusy(true);
    setError('');
    try {
      await onSend(Object.fromEntries(new FormData(form, button)) as Values);
    } catch (thrown) {
      setError((thrown as Error).message);
    } finally {
      setBusy(false);
    }
  };
  return (
    <form
      class={className}
      aria-busy={busy}
      onSubmit={(event) => {
        event.preventDefault();
        void send(event.currentTarget, event.submitter);
      }}
    >
      {children}
      {error && (
        <p class="notice bad" role="alert">
          {error}
        </p>
      )}
    </form>
  );
}

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  /** Makes it a text area. */
  rows?: number;
  /** Makes it a list to choose from. The empty option reads as `any`. */
  options?: readonly string[];
  type?: 'password';
  initial?: string;
  required?: boolean;
  inputMode?: 'decimal' | 'numeric';
  /** Takes the focus when it appears. */
  focused?: boolean;
}

export function Field({
  label,
  hint,
  rows,
  options,
  type,
  initial = '',
  focused,
  ...rest
}: FieldProps): VNode {
  const id = useId();
  useEffect(() => {
    if (focused) document.getElementById(id)?.focus();
  }, []);
  const common = { ...rest, id, 'aria-describedby': hint && `${id}-hint` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <Select {...common} options={options} initial={initial} />
      ) : rows ? (
        <textarea {...common} rows={rows} defaultValue={initial} />
      ) : (
        <input
          {...common}
          type={type as 'text'}
          defaultValue={initial}
          autocomplete="off"
          autocapitalize="off"
        />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

type SelectProps = JSX.IntrinsicElements['select'] & { options: readonly string[]; initial: string };

function Select({ options, initial, ...rest }: SelectProps): VNode {
  const [chosen, choose] = useState(initial);
  return (
    <select
      {...rest}
      value={options.includes(chosen) ? chosen : options[0]}
      onChange={(event) => choose(event.currentTarget.value)}
    >
      {options.map((option) => (
        <option key={option} value={option}>
          {option || 'any'}
        </option>
      ))}
    </select>
  );
}

/** Strict, since a browser's number field reads `12,50` as 1250. */
export function numberIn(label: string, text: string): number {
  const value = /^\s*-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*$/i.test(text) ? Number(text) : NaN;
  if (Number.isFinite(value)) return value;
  throw new Error(`${label} must be a number such as 1250 or 12.50, with no comma or unit.`);
}

export function jsonIn(label: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${label} must be JSON: ${(error as Error).message}.`);
  }
}

interface DialogProps extends FormProps {
  /** The text of the button that opens it. */
  opener: string;
  title: string;
  confirm: string;
  danger?: boolean;
}

/** A button that opens a form. The browser's own dialog keeps the focus inside, and gives it back. */
export function DialogButton({ opener, title, confirm, danger, onSend, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [open, setOpen] = useState(false);
  useEffect(() => {
    if (open) dialog.current?.showModal();
  }, [open]);
  const send = async (values: Values): Promise<void> => {
    await onSend(values);
    dialog.current?.close();
  };
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        {opener}
      </button>
      {open && (
        <dialog ref={dialog} aria-label={title} onClose={() => setOpen(false)}>
          <h2>{title}</h2>
          <Form onSend={send}>
            {children}
            <div class="buttons">
              <button class={danger ? 'danger' : 'primary'}>{confirm}</button>
              <button type="button" onClick={() => dialog.current?.close()}>
                Back
              </button>
            </div>
          </Form>
        </dialog>
      )}
    </>
  );
}
