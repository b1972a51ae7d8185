/** All that perdure uses of Temporal beyond the SDK's public API. Check this file when the SDK is upgraded. */
import proto from '@temporalio/proto';

export {
  decodeFromPayloadsAtIndex,
  decodeMapFromPayloads,
  decodeOptionalFailureToOptionalError,
} from '@temporalio/common/internal/internal-non-workflow';
export { requiredTsToDate, tsToMs } from '@temporalio/common/time';

/** The enums of Temporal's gRPC API. */
export const ENUMS = proto.temporal.api.enums.v1;
export const GRPC_STATUS = { deadlineExceeded: 4, notFound: 5, unavailable: 14 };
/** The name of the marker event in which the SDK records a local activity's result. */
export const LOCAL_ACTIVITY_MARKER = 'core_local_activity';
