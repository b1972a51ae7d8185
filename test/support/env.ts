/** Every suite sets these. Without them, AWS's client looks for keys in the developer's home and at the cloud's metadata address. */
export const NO_AWS_ACCOUNT = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: '/nonexistent',
  AWS_SHARED_CREDENTIALS_FILE: '/nonexistent',
};
