//! Where the credentials for S3 come from. By default the library would ask the metadata address for them.

use std::net::{IpAddr, Ipv6Addr};
use std::process::{Command, Stdio};
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider};
use serde_json::Value;

use super::refreshing::{Refreshing, Validity, malformed, token};
use super::transport::{Transport, no_retries};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::Credentials;
use crate::storage::remote::profile::{Profile, secret, unset, variable};
use crate::storage::remote::store::Attempt;

const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const PROFILE_KEYS: [&str; 3] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
/// The server of `AWS_CONTAINER_CREDENTIALS_RELATIVE_URI`.
const ECS_AGENT: &str = "http://169.254.170.2";
const EKS_AGENT_IPV6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23);

pub enum Source {
    Anonymous,
    Variables(AwsCredentialProvider),
    /// The keys in the profile's files, which another program may rewrite.
    Profile,
    /// The command of a profile's `credential_process`.
    Process(String),
    /// The URL at which a container's agent serves credentials.
    Container(String),
    /// A web identity or the metadata service, for which the library fetches the credentials.
    Library(Box<AmazonS3Builder>),
}

impl Source {
    /// Picks the source, and makes no connection.
    pub fn choose(bucket: &str, wanted: Credentials, profile: &Profile) -> Result<Self, Diagnostic> {
        let is_set = |name| variable(&[name]).is_some();
        let unsupported =
            ["role_arn", "sso_session", "sso_start_url"].into_iter().find(|key| profile.get(key).is_some());
        match wanted {
            Credentials::Anonymous => Ok(Self::Anonymous),
            Credentials::Instance => Self::of_instance(),
            _ if is_set(KEY_VARIABLES[0]) || is_set(KEY_VARIABLES[1]) => {
                let keys = keys(bucket, KEY_VARIABLES.map(|name| variable(&[name])))?;
                Ok(Self::Variables(Arc::new(StaticCredentialProvider::new(keys))))
            }
            _ if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN") => Ok(Self::library(&[
                (Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"),
                (Key::RoleArn, "AWS_ROLE_ARN"),
                (Key::RoleSessionName, "AWS_ROLE_SESSION_NAME"),
                (Key::StsEndpoint, "AWS_ENDPOINT_URL_STS"),
            ])),
            _ if let Some(key) = unsupported => Err(unset(
                format!("the AWS profile `{}` has `{key}`, which wlrun does not follow", profile.name),
                format!(
                    "use another profile with `credential_process = aws configure export-credentials --profile {} \
                     --format process`, which also renews the credentials during a run",
                    profile.name
                ),
            )),
            _ if profile.get(PROFILE_KEYS[0]).is_none()
                && let Some(command) = profile.get("credential_process") =>
            {
                Ok(Self::Process(command))
            }
            _ => keys(bucket, PROFILE_KEYS.map(|key| profile.get(key))).map(|_| Self::Profile),
        }
    }

    fn library(settings: &[(Key, &str)]) -> Self {
        let set = settings.iter().filter_map(|(key, name)| Some((*key, variable(&[name])?)));
        Self::Library(Box::new(
            set.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value)),
        ))
    }

    /// A container that has its own credentials must not get the credentials of the machine that it runs on.
    fn of_instance() -> Result<Self, Diagnostic> {
        if let Some(path) = variable(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"]) {
            return Ok(Self::Container(format!("{ECS_AGENT}/{}", path.trim_start_matches('/'))));
        }
        if let Some(url) = variable(&["AWS_CONTAINER_CREDENTIALS_FULL_URI"]) {
            if !is_safe_for_credentials(&url) {
                return Err(unset(
                    "`AWS_CONTAINER_CREDENTIALS_FULL_URI` must use HTTPS, or name this machine or the container's agent",
                    "correct it",
                ));
            }
            return Ok(Self::Container(url));
        }
        if variable(&["AWS_EC2_METADATA_DISABLED"]).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(unset(
                "`credentials = instance`, but `AWS_EC2_METADATA_DISABLED` is true",
                "drop one of the two",
            ));
        }
        Ok(Self::library(&[(Key::MetadataEndpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT")]))
    }

    /// Returns a provider that has fetched nothing yet, or `None` for anonymous access.
    pub fn provider(&self, region: &str, transport: &Transport) -> object_store::Result<Option<AwsCredentialProvider>> {
        let provider: AwsCredentialProvider = match self {
            Self::Anonymous => return Ok(None),
            Self::Variables(provider) => provider.clone(),
            Self::Profile => Arc::new(Refreshing::new(from_profile)),
            Self::Process(command) => {
                let command = command.clone();
                Arc::new(Refreshing::new(move || from_process(command.clone())))
            }
            Self::Container(url) => {
                let url = url.clone();
                let transport = transport.clone();
                Arc::new(Refreshing::new(move || from_container(transport.clone(), url.clone())))
            }
            Self::Library(builder) => {
                let builder = AmazonS3Builder::clone(builder).with_bucket_name("unused").with_region(region);
                builder.with_retry(no_retries()).with_http_connector(transport.clone()).build()?.credentials().clone()
            }
        };
        Ok(Some(provider))
    }
}

fn is_safe_for_credentials(url: &str) -> bool {
    let Ok(url) = url::Url::parse(url) else { return false };
    let host = url.host_str().unwrap_or_default();
    let is_local = match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address == EKS_AGENT_IPV6,
        Err(_) => host == "localhost",
    };
    url.scheme() == "https" || is_local
}

fn keys(bucket: &str, [id, key, token]: [Option<String>; 3]) -> Result<AwsCredential, Diagnostic> {
    let lacking = match (id, key) {
        (Some(id), Some(key)) => {
            return Ok(AwsCredential {
                key_id: secret("the access key ID", &id)?,
                secret_key: key.trim().into(),
                token: token.map(|token| secret("the session token", &token)).transpose()?,
            });
        }
        (Some(_), None) => "secret key",
        (None, Some(_)) => "access key ID",
        (None, None) => "credentials",
    };
    Err(unset(
        format!("no {lacking} for s3://{bucket}"),
        "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`; or give the storage \
         `credentials = anonymous` or `credentials = instance`",
    ))
}

async fn from_profile() -> Attempt<(AwsCredential, Validity)> {
    let read = Profile::read().and_then(|profile| keys("", PROFILE_KEYS.map(|key| profile.get(key))));
    Ok((read.map_err(|_| malformed("the AWS profile no longer holds valid keys"))?, Validity::Unknown))
}

async fn from_process(command: String) -> Attempt<(AwsCredential, Validity)> {
    // The command's messages are not shown, since they may hold a secret.
    let run =
        move || Command::new("/bin/sh").args(["-c", &command]).stdin(Stdio::null()).stderr(Stdio::null()).output();
    let failed = |reason: String| malformed(format!("the profile's `credential_process` {reason}; try it in a shell"));
    let output = tokio::task::spawn_blocking(run).await.unwrap_or_else(|error| Err(error.into()));
    let output = output.map_err(|error| failed(format!("did not start ({error})")))?;
    if !output.status.success() {
        return Err(failed(format!("failed ({})", output.status)));
    }
    from_json(&output.stdout, "SessionToken").map_err(|fault| failed(format!("gave no credentials: {fault}")))
}

async fn from_container(transport: Transport, url: String) -> Attempt<(AwsCredential, Validity)> {
    // The file is read each time, since Kubernetes replaces it.
    let read = |path: String| {
        std::fs::read_to_string(&path).map_err(|error| malformed(format!("cannot read {path}: {error}")))
    };
    let authorization = variable(&["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]).map(read).transpose()?;
    let mut request = http::Request::get(url);
    if let Some(value) = authorization.or(variable(&["AWS_CONTAINER_AUTHORIZATION_TOKEN"])) {
        request = request.header("authorization", value.trim());
    }
    from_json(&transport.fetch(request, String::new()).await?, "Token")
}

fn from_json(text: &[u8], token_key: &str) -> Attempt<(AwsCredential, Validity)> {
    let json: Value = serde_json::from_slice(text).map_err(|_| malformed("the answer is not JSON"))?;
    let field = |name: &str| json[name].as_str().filter(|value| !value.is_empty());
    let credential = AwsCredential {
        key_id: token("AccessKeyId", field("AccessKeyId"))?,
        secret_key: field("SecretAccessKey").ok_or_else(|| malformed("`SecretAccessKey` is missing"))?.into(),
        token: field(token_key).map(|value| token(token_key, Some(value))).transpose()?,
    };
    Ok((credential, field("Expiration").map_or(Ok(Validity::Forever), Validity::until)?))
}
