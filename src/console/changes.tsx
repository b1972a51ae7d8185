import { parsePatch, type StructuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { clip } from '../core/text.js';
import { amount } from '../record/report/html.js';
import { request, runPath } from './api.js';
import { Progress } from './parts.js';
import { usePolled } from './polling.js';

/** More than this would make a phone crawl. The download has everything. */
const MOST = { files: 300, lines: 2000, lineLength: 2000 };
const FEW = { files: 5, lines: 200 };

/** The run's files against those that it began with. Read again whenever `head` changes. */
export function Changes({ id, head }: { id: string; head: string }): VNode {
  const [all, setAll] = useState(false);
  const diff = usePolled(`${head} ${all}`, async (signal) => {
    const response = await request(`${runPath(id)}/diff${all ? '?all' : ''}`, { signal });
    // Kept as bytes for the download, since a file need not be UTF-8.
    const patch = await response.blob();
    return {
      patch,
      files: filesIn(await patch.text()),
      ignored: Number(response.headers.get('perdure-ignored-files')),
    };
  });
  const { patch, files, ignored = 0 } = diff.value ?? {};
  return (
    <section>
      <div class="heading">
        <h2>Changed files</h2>
        {patch && patch.size > 0 && (
          <button type="button" class="quiet" onClick={() => download(patch, `${id}.patch`)}>
            Download the patch
          </button>
        )}
      </div>
      <Progress of={diff} what="the changes" />
      {(all || ignored > 0) && (
        <p class="muted">
          {ignored > 0 && `Left out: ${amount(ignored)} file(s) that git ignores. `}
          <button type="button" class="quiet" onClick={() => setAll(!all)}>
            {all ? 'Hide ignored files' : 'Show ignored files'}
          </button>
        </p>
      )}
      {files?.length === 0 && ignored === 0 && <p class="muted">No file has changed.</p>}
      {files === null && <p class="muted">This patch cannot be shown here. Download it to read it.</p>}
      {files?.slice(0, MOST.files).map((file) => (
        // A file that became a link is listed twice: deleted, and new.
        <ChangedFile
          key={`${file.isDelete} ${nameOf(file)}`}
          file={file}
          amongFew={files.length <= FEW.files}
        />
      ))}
      {files && <Rest count={files.length - MOST.files} of="files" />}
    </section>
  );
}

function filesIn(patch: string): StructuredPatch[] | null {
  try {
    // The parser knows a binary file only by git's line for one whose bytes are left out.
    return patch ? parsePatch(patch.replaceAll('\nGIT binary patch\n', '\nBinary files differ\n')) : [];
  } catch {
    return null;
  }
}

function nameOf({ oldFileName, newFileName, isDelete }: StructuredPatch): string {
  return (isDelete ? oldFileName : newFileName)?.replace(/^[ab]\//, '') ?? '';
}

const LINE_CLASSES: Record<string, string> = { '+': 'added', '-': 'removed', '@': 'hunk', '\\': 'hunk' };

function ChangedFile({ file, amongFew }: { file: StructuredPatch; amongFew: boolean }): VNode {
  const lines = file.hunks.flatMap((hunk) => [`@@ line ${Math.max(hunk.newStart, 1)}`, ...hunk.lines]);
  const [open, setOpen] = useState(amongFew && lines.length <= FEW.lines);
  const count = (sign: string): string => amount(lines.filter((line) => line.startsWith(sign)).length);
  const modes = file.oldMode && file.newMode && `Its mode went from ${file.oldMode} to ${file.newMode}.`;
  return (
    <details class="file" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{nameOf(file)}</code> {file.isCreate && <span class="tag good">new</span>}
        {file.isDelete && <span class="tag bad">deleted</span>}{' '}
        <small>{file.isBinary ? 'binary' : lines.length > 0 && `+${count('+')} −${count('-')}`}</small>
      </summary>
      {open && (
        <div class="diff">
          {modes && <p class="hunk">{modes}</p>}
          {lines.length === 0 && !modes && <p class="hunk">It has no lines to show.</p>}
          {lines.slice(0, MOST.lines).map((line) => (
            <p class={LINE_CLASSES[line[0]!]}>{clip(line.replace(/\r$/, ''), MOST.lineLength)}</p>
          ))}
          <Rest count={lines.length - MOST.lines} of="lines" />
        </div>
      )}
    </details>
  );
}

function Rest({ count, of }: { count: number; of: string }): VNode | null {
  return count > 0 ? (
    <p class="muted">
      The download has {amount(count)} more {of}.
    </p>
  ) : null;
}

/** A plain link could not carry the token. */
function download(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
