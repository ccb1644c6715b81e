//! Connects to S3. By default the library would ask the metadata address for credentials, and would assume AWS.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::cloud::Cloud;
use super::cloud_setup::{authorise, transport};
use super::profile::{Profile, endpoints, secret, unset, variable};
use super::transport::no_retries;
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Credentials};

/// The region that servers without regions accept.
const ANY_REGION: &str = "us-east-1";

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
    let configured = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    let mut endpoints =
        endpoints(connection, configured.or(profile.get("s3.endpoint_url")).or(profile.get("endpoint_url")))?;
    // A dot in the bucket's name would not match AWS's certificate.
    let is_in_host = endpoints.is_empty() && !bucket.contains('.');
    if endpoints.is_empty() {
        let region = region.as_ref().ok_or_else(|| {
            unset(
                format!("s3://{bucket} has neither an endpoint nor a region"),
                "set the storage's `endpoints` or `AWS_ENDPOINT_URL`; for AWS itself, `region` or `AWS_REGION`",
            )
        })?;
        let subdomain = if is_in_host { format!("{bucket}.") } else { String::new() };
        let domain = if region.starts_with("cn-") { ".cn" } else { "" };
        endpoints.push(format!("https://{subdomain}s3.{region}.amazonaws.com{domain}"));
    }
    let (builder, asks_for_token) = credentials(bucket, connection.credentials, &profile)?;
    let roots = variable(&["AWS_CA_BUNDLE"]).or(profile.get("ca_bundle"));
    let builder = builder
        .with_bucket_name(bucket)
        .with_region(region.unwrap_or(ANY_REGION.into()))
        .with_virtual_hosted_style_request(is_in_host)
        // Hashing every upload would measure the client.
        .with_unsigned_payload(true)
        .with_disable_bulk_delete(true)
        .with_retry(no_retries())
        .with_http_connector(transport(&endpoints, asks_for_token, roots)?);
    Cloud::new(endpoints, |endpoint| {
        let store = builder.clone().with_endpoint(endpoint).build();
        authorise(store, connection, async |store| store.credentials().get_credential().await.map(drop))
    })
}

/// Returns a builder with the credentials, and whether they are fetched from a service over TLS.
fn credentials(bucket: &str, source: Credentials, profile: &Profile) -> Result<(AmazonS3Builder, bool), Diagnostic> {
    let with = |keys: &[(Key, &str)]| {
        let set = keys.iter().filter_map(|(key, name)| Some((*key, variable(&[name])?)));
        set.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
    };
    let keys = |id: &str, key: &str| AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(key);
    let of_environment =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(|name| variable(&[name]));
    let of_profile = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"].map(|key| profile.get(key));
    let is_set = |name| variable(&[name]).is_some();
    let indirect = ["role_arn", "sso_session", "sso_start_url", "credential_process"]
        .into_iter()
        .find(|key| profile.get(key).is_some());
    let [id, key, token] = match source {
        Credentials::Anonymous => return Ok((keys("none", "none").with_skip_signature(true), false)),
        Credentials::Instance
            if variable(&["AWS_EC2_METADATA_DISABLED"]).is_some_and(|value| value.eq_ignore_ascii_case("true")) =>
        {
            return Err(unset(
                "`credentials = instance`, but `AWS_EC2_METADATA_DISABLED` is true",
                "drop one of the two",
            ));
        }
        Credentials::Instance => {
            let sources = [
                (Key::MetadataEndpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
                (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
                (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
            ];
            return Ok((with(&sources), false));
        }
        _ if of_environment[..2].iter().any(Option::is_some) => of_environment,
        _ if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN") => {
            let sources = [
                (Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"),
                (Key::RoleArn, "AWS_ROLE_ARN"),
                (Key::RoleSessionName, "AWS_ROLE_SESSION_NAME"),
                (Key::StsEndpoint, "AWS_ENDPOINT_URL_STS"),
            ];
            return Ok((with(&sources), true));
        }
        _ if let Some(key) = indirect => {
            return Err(unset(
                format!("the AWS profile `{}` has `{key}`, which wlrun does not follow", profile.name),
                "run `eval \"$(aws configure export-credentials --format env)\"` first",
            ));
        }
        _ => of_profile,
    };
    let (Some(id), Some(key)) = (&id, &key) else {
        let lacking = if id.is_some() {
            "secret key"
        } else if key.is_some() {
            "access key ID"
        } else {
            "credentials"
        };
        return Err(unset(
            format!("no {lacking} for s3://{bucket}"),
            "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`; or give the storage \
             `credentials = anonymous` or `credentials = instance`",
        ));
    };
    let builder = keys(&secret("the access key ID", id)?, key.trim());
    let token = token.map(|token| secret("the session token", &token)).transpose()?;
    Ok((token.into_iter().fold(builder, AmazonS3Builder::with_token), false))
}
