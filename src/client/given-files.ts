import { createReadStream } from 'node:fs';
import { basename } from 'node:path';
import { type Picture, PICTURE_LIMITS } from '../core/attachments.js';
import { UsageError } from '../core/errors.js';
import { user } from '../core/messages.js';
import type { RunInput } from '../core/run-input.js';
import { fileFault } from '../host/text-file.js';

/** Reads the files that go with a task. More than one request can show are refused, since the model would never see them. */
export async function readPictures(paths: readonly string[] = []): Promise<Picture[]> {
  const { count, bytes } = PICTURE_LIMITS;
  const tooMany = `A task takes at most ${count} pictures and ${bytes / 2 ** 20} MB; put the others where read_file can reach them`;
  if (paths.length > count) throw new UsageError(tooMany);
  const pictures: Picture[] = [];
  for (const path of paths) {
    pictures.push(await readPicture(path));
    if (pictures.reduce((sum, { data }) => sum + data.length, 0) > bytes) throw new UsageError(tooMany);
  }
  return pictures;
}

async function readPicture(path: string): Promise<Picture> {
  const { isNamedAsPicture, pictureOf, readPictureFile, startsAsPicture } =
    await import('../host/picture.js');
  const data = await readPictureFile(createReadStream(path)).catch((error: unknown) => {
    throw new UsageError(`${path}: ${fileFault(error)}`);
  });
  if (!isNamedAsPicture(path) && !startsAsPicture(data)) {
    throw new UsageError(
      `${path} is not a picture, and a task takes no other file; put it in the folder of tools.files, or its text in the task`,
    );
  }
  return pictureOf(data, path, basename(path));
}

/** Names the pictures in the task's message. */
export function withPictures<Input extends RunInput>(input: Input, pictures: readonly Picture[]): Input {
  const { task, messages = [user(task ?? '')] } = input;
  // Giving both is a fault, which is left for the check of the input to name.
  if (pictures.length === 0 || (task !== undefined && input.messages)) return input;
  const attachments = pictures.map(({ attachment }) => attachment);
  const last = messages.length - 1;
  return {
    ...input,
    task: undefined,
    messages: messages.map((message, index) => (index === last ? { ...message, attachments } : message)),
  };
}
