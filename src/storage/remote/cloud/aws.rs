//! Connects to S3. By default the library would assume AWS.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredentialProvider};

use super::aws_credentials::Source;
use super::aws_signer::Signer;
use super::bucket::{Bucket, Cloud};
use super::direct::DirectBucket;
use super::transport::{Transport, is_address, no_retries};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Encryption};
use crate::storage::remote::profile::{Profile, endpoints, unset, variable};

/// The region that servers without regions accept.
const ANY_REGION: &str = "us-east-1";
const CUSTOMER_KEY: &str = "AWS_SSE_CUSTOMER_KEY_BASE64";

#[async_trait]
impl Bucket for AmazonS3 {
    async fn current_secret(&self) -> object_store::Result<String> {
        let keys = self.credentials().get_credential().await?;
        Ok([&keys.key_id, &keys.secret_key].into_iter().chain(&keys.token).cloned().collect())
    }

    fn aws_credentials(&self) -> Option<&AwsCredentialProvider> {
        Some(self.credentials())
    }
}

pub fn connect(bucket: &str, connection: &Connection) -> Result<Cloud, Diagnostic> {
    let profile = Profile::read()?;
    let region =
        connection.region.clone().or(variable(&["AWS_REGION", "AWS_DEFAULT_REGION"])).or(profile.get("region"));
    if region.as_ref().is_some_and(|name| {
        name.is_empty() || !name.chars().all(|char| char.is_ascii_alphanumeric() || "-_".contains(char))
    }) {
        return Err(unset(
            "the region must be a name such as `us-east-1`",
            "check `region`, `AWS_REGION` and the profile",
        ));
    }
    let (endpoints, bucket_urls): (Vec<_>, Vec<_>) =
        urls(bucket, region.as_deref(), connection, &profile)?.into_iter().unzip();
    let region = region.unwrap_or(ANY_REGION.into());
    let source = Source::choose(bucket, connection.credentials, &profile)?;
    let is_paying = variable(&["AWS_REQUEST_PAYER"]).is_some_and(|payer| payer.eq_ignore_ascii_case("requester"));
    let requester_pays = connection.requester_pays.unwrap_or(is_paying);
    if connection.requester_pays == Some(true) && matches!(source, Source::Anonymous) {
        return Err(unset(
            "`requester_pays` needs an account that pays, but `credentials = anonymous`",
            "drop one of the two",
        ));
    }
    let transport = Transport::new(&endpoints, connection, variable(&["AWS_CA_BUNDLE"]).or(profile.get("ca_bundle")))?;
    let is_directory_bucket = zone_of(bucket).is_some();
    let builder = with_encryption(AmazonS3Builder::new(), connection)?
        .with_bucket_name(bucket)
        .with_region(&region)
        // With this setting, the library takes the endpoint as the bucket's URL, and adds nothing to it.
        .with_virtual_hosted_style_request(true)
        .with_skip_signature(true)
        .with_disable_bulk_delete(true)
        .with_retry(no_retries());
    let direct_bucket = |url: &String| DirectBucket::new(url, transport.tls(), &region, requester_pays);
    let direct_buckets: Option<Vec<_>> = bucket_urls.iter().map(direct_bucket).collect();
    let is_signed = !matches!(source, Source::Anonymous);
    let cloud = Cloud::new(endpoints, connection, move || {
        let credentials = source.provider(&region, &transport)?;
        let build = |url: &String| {
            let builder = builder.clone().with_endpoint(url);
            let Some(credentials) = credentials.clone() else {
                let builder = builder.with_access_key_id("none").with_secret_access_key("none");
                return builder.with_http_connector(transport.clone()).build();
            };
            let builder = builder.with_credentials(credentials.clone());
            let signer = Signer {
                transport: transport.clone(),
                credentials,
                region: region.as_str().into(),
                requester_pays,
                session: None,
            };
            builder
                .with_http_connector(if is_directory_bucket { signer.with_sessions(url.clone()) } else { signer })
                .build()
        };
        bucket_urls.iter().map(build).collect()
    })?;
    // The reads of S3 Express and of SSE-C need more headers, which only the library's path adds.
    if let Some(buckets) = direct_buckets
        && !is_directory_bucket
        && connection.encryption != Some(Encryption::Customer)
    {
        cloud.allow_direct_reads(buckets, is_signed);
    }
    Ok(cloud)
}

/// The zone of a directory bucket (S3 Express), whose name has the form `NAME--ZONE--x-s3`.
fn zone_of(bucket: &str) -> Option<&str> {
    Some(bucket.strip_suffix("--x-s3").or(bucket.strip_suffix("--xa-s3"))?.rsplit_once("--")?.1)
}

/// AWS's own endpoint for a bucket.
fn endpoint_at_aws(bucket: &str, region: &str) -> String {
    let service = zone_of(bucket).map_or("s3".into(), |zone| format!("s3express-{zone}"));
    let domain = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("https://{service}.{region}.amazonaws.com{domain}")
}

/// Returns each endpoint, with the bucket's URL there. A virtual-hosted endpoint has the bucket in its host name.
fn urls(
    bucket: &str,
    region: Option<&str>,
    connection: &Connection,
    profile: &Profile,
) -> Result<Vec<(String, String)>, Diagnostic> {
    let configured = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    let mut endpoints =
        endpoints(connection, configured.or(profile.get("s3.endpoint_url")).or(profile.get("endpoint_url")))?;
    let is_aws = endpoints.is_empty();
    if is_aws {
        let region = region.ok_or_else(|| {
            unset(
                format!("s3://{bucket} has neither an endpoint nor a region"),
                "set the storage's `endpoints` or `AWS_ENDPOINT_URL`; for AWS itself, `region` or `AWS_REGION`",
            )
        })?;
        endpoints.push(endpoint_at_aws(bucket, region));
    }
    let style = profile.get("s3.addressing_style");
    let with_bucket = |endpoint: String| {
        let (scheme, rest) = endpoint.split_once("://").expect("an endpoint is a URL");
        let has_address = is_address(rest.split([':', '/']).next().unwrap_or(rest));
        let is_virtual = match (connection.virtual_hosted, style.as_deref()) {
            (Some(true), _) if has_address => {
                let message = format!("`virtual_hosted` needs an endpoint with a host name, and {endpoint} has none");
                return Err(unset(message, "give the endpoint by its name, or drop `virtual_hosted`"));
            }
            (Some(is_virtual), _) => is_virtual,
            // S3 Express at AWS has no path style.
            _ if rest.starts_with("s3express-") => true,
            (None, Some("virtual")) => !has_address,
            (None, Some("path")) => false,
            // A dot in the bucket's name would not match AWS's certificate.
            _ => is_aws && !bucket.contains('.'),
        };
        if is_virtual {
            let url = format!("{scheme}://{bucket}.{rest}");
            return Ok((url.clone(), url));
        }
        let url = format!("{endpoint}/{bucket}");
        Ok((endpoint, url))
    };
    endpoints.into_iter().map(with_bucket).collect()
}

/// Adds the headers of server-side encryption (SSE).
fn with_encryption(builder: AmazonS3Builder, connection: &Connection) -> Result<AmazonS3Builder, Diagnostic> {
    let algorithm = match connection.encryption {
        None => return Ok(builder),
        Some(Encryption::S3) => "AES256",
        Some(Encryption::Kms) => "aws:kms",
        Some(Encryption::DualKms) => "aws:kms:dsse",
        Some(Encryption::Customer) => {
            let key = variable(&[CUSTOMER_KEY]).map(|key| key.trim().to_owned());
            let key = key.filter(|key| BASE64_STANDARD.decode(key).is_ok_and(|bytes| bytes.len() == 32));
            let help = format!("set `{CUSTOMER_KEY}` to 32 bytes in Base64, as `openssl rand -base64 32` prints them");
            return Ok(
                builder.with_ssec_encryption(key.ok_or_else(|| unset("`encryption = sse_c` needs a key", help))?)
            );
        }
    };
    // The library does not export the type of these keys.
    let key = |name: &str| name.parse().expect("the library knows this setting");
    let builder = builder.with_config(key("aws_server_side_encryption"), algorithm);
    Ok(match &connection.kms_key {
        Some(id) => builder.with_config(key("aws_sse_kms_key_id"), id),
        None => builder,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_bucket_has_a_zonal_endpoint() {
        assert_eq!(
            endpoint_at_aws("my--data--usw2-az1--x-s3", "us-west-2"),
            "https://s3express-usw2-az1.us-west-2.amazonaws.com"
        );
        assert_eq!(endpoint_at_aws("my--data", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn");
    }
}
