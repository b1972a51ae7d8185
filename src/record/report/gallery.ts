import { type Attachment, describePicture } from '../../core/attachments.js';
import { attachmentFile } from '../attachments.js';
import { html, type Part } from './html.js';

/** A redacted record has a text in place of the list. */
export function gallery(pictures: Attachment[] | undefined): Part {
  if (!Array.isArray(pictures)) return undefined;
  const links = pictures.map((picture) => {
    const [file, caption] = [attachmentFile(picture), describePicture(picture)];
    return html`<a href="${file}"
      ><img loading="lazy" src="${file}" alt="${caption}" title="${caption}"
    /></a>`;
  });
  return html`<div class="gallery">${links}</div>`;
}
