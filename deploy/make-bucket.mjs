// Makes the bucket that its argument names, unless it exists. docker-compose.yml runs it at every start.
import { S3 } from '@aws-sdk/client-s3';

const s3 = new S3({ region: 'us-east-1', forcePathStyle: true, maxAttempts: 10 });
await s3.createBucket({ Bucket: process.argv[2] }).catch((error) => {
  if (!['BucketAlreadyOwnedByYou', 'BucketAlreadyExists'].includes(error.name)) throw error;
});
