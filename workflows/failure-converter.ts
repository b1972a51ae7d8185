import { DefaultFailureConverter, type FailureConverter } from '@temporalio/common';

/** A worker that encrypts sets this flag ahead of the bundle, so that one prebuilt bundle serves both ways. */
const encrypted = 'PERDURE_ENCRYPTED' in globalThis;

export const failureConverter: FailureConverter = new DefaultFailureConverter({
  encodeCommonAttributes: encrypted,
});
