# An archive that can be replayed. Credentials come from the AWS SDK's usual chain.
# See docs/archive.md.
type: s3

# Replace this with your own bucket and prefix.
url: "s3://example-bucket/archive"

# Unset, it is the AWS SDK's.
#region: eu-west-1

# For a store other than Amazon's.
#endpoint: "https://minio.example.com:9000"
