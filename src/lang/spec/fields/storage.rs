//! The fields of a `storage` block.

use super::Field;
use crate::lang::spec::{Credentials, Encryption, Kind, MAX_REQUEST, Reach, Type, Word};

pub const FIELDS: &[Field] = table! {
    Storage {
        "url": Type::Text, Unset, "A directory, or an `s3://`, `gs://`, `az://` or `hdfs://` URL. The default is the `--data` location.";
        "endpoints": Type::Texts, Unset, "The servers of an object store, which get requests round-robin. The default comes from the environment.";
        "region": Type::Text, Unset, "The region of an S3 bucket. The default comes from the environment.";
        "credentials": Type::Words(Credentials::WORDS), Word("environment"), "Where a store's credentials come from. Only `instance` asks the metadata service.";
        "retries": Type::Count(0, 100), Unset, "The number of times that a failed request to a store is retried without progress. Under throttling, each of these allows 5 s in which the store accepts no request. The default is 6.";
        "timeout": Type::Time, Unset, "How long a store may be silent before a request fails. The default is 30 s.";
        "verify_tls": Type::Bool, Unset, "Whether the certificate of an `https://` endpoint is checked. The default is `true`. With `false`, the result has a warning.";
        "virtual_hosted": Type::Bool, Unset, "For S3: whether the bucket goes into the host name (`BUCKET.HOST`) and not into the path. The default is the profile's `s3.addressing_style`, or else `true` only for AWS itself.";
        "requester_pays": Type::Bool, Unset, "For S3: whether you agree to pay for the requests to a Requester Pays bucket. The default is `false`, unless `AWS_REQUEST_PAYER` is `requester`.";
        "encryption": Type::Words(Encryption::WORDS), Unset, "For S3: the server-side encryption that uploads ask for. `sse_c` takes its key from `AWS_SSE_CUSTOMER_KEY_BASE64`. The default is the bucket's.";
        "kms_key": Type::Text, Unset, "For S3: the ID or ARN of the KMS key for `sse_kms` and `dsse_kms`. The default is the store's own key.";
        "part_size": Type::Size(MAX_REQUEST), Unset, "The size of the parts in which a dataset is generated in a store. The default is 8 MiB. A timed write uses its `request`.";
        "upload_concurrency": Type::Count(1, 4096), Unset, "The number of uploads that each host keeps in flight while it generates a dataset in a store. The default is 32, or the number of cores if that is more.";
        "scope": Type::Words(Reach::WORDS), Word("shared"), "With `shared`, all hosts see the same files. With `host`, the storage is node-local, and each host sees its own files.";
        "backing": Type::Block(Kind::Storage), Unset, "The storage that holds the data. Setting it makes this storage a read-through cache in front of that one.";
        "capacity": Type::Size(1 << 60), Unset, "The maximum size of the cache.";
        "block": Type::Size(MAX_REQUEST), Unset, "The size of the blocks that the cache fetches and keeps. It must be a multiple of 4 KiB, which is the default.";
        "bandwidth": Type::Bandwidth, Unset, "For simulation: the maximum bandwidth of one device. The default is no limit.";
        "write_bandwidth": Type::Bandwidth, Unset, "For simulation: the maximum write bandwidth of one device. The default is `bandwidth`.";
        "iops": Type::Frequency, Unset, "For simulation: the maximum IOPS (requests a second) of one device. The default is no limit.";
        "latency": Type::Times, Unset, "For simulation: the time that a request takes in addition to queueing and transfer. The default is zero.";
        "open_latency": Type::Times, Unset, "For simulation: the time that opening a file takes. The default is zero.";
        "read_ahead": Type::Size(MAX_REQUEST), Unset, "For `plan` and simulation: the window that a page fault fetches under `io = mmap`. The default is the `read_ahead_kb` of the data's device, or 128 KiB if that cannot be read.";
        "devices": Type::Count(1, 1 << 24), Count(1), "For simulation: the number of identical devices that the data is spread over.";
    }
};
