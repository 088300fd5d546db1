//! The settings of the bucket that captures are uploaded to. Its credentials are no setting, since reports show those.

use std::path::PathBuf;

use hyper::Uri;
use serde::{Deserialize, Serialize};

use super::value::{As, File, Format, ObjectName, quoted};

const MAX_PREFIX_LENGTH: usize = 256;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Upload {
    /// The S3 bucket that [captures are uploaded](faults.md#captures-in-a-bucket) to. Without one, none is
    #[serde(with = "As::<ObjectName>")]
    pub(crate) bucket: Option<String>,
    /// The URL of the service. Unless it is set, Amazon's for the region
    #[serde(with = "As::<Endpoint>")]
    pub(crate) endpoint: Option<String>,
    /// The bucket's region
    #[serde(with = "As::<ObjectName>")]
    pub(crate) region: String,
    /// The folder in the bucket that holds a folder for each node
    #[serde(with = "As::<Prefix>")]
    pub(crate) prefix: String,
    /// The authorities (PEM) to trust for the service, in place of the public ones
    #[serde(with = "As::<File>")]
    pub(crate) ca_file: Option<PathBuf>,
}

impl Default for Upload {
    fn default() -> Self {
        let (region, prefix) = ("us-east-1".to_owned(), "plimsoll".to_owned());
        Self { bucket: None, endpoint: None, region, prefix, ca_file: None }
    }
}

impl Upload {
    /// Those of the key's id, its secret, and any session token.
    pub(crate) const KEY_VARIABLES: [&str; 3] =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

    pub(super) fn mistakes(&self) -> Vec<String> {
        let is_half_set = self.bucket.is_none() && self.endpoint.is_some();
        Vec::from_iter(
            is_half_set
                .then(|| "upload.endpoint: it has no use without a bucket; set upload.bucket".to_owned()),
        )
    }
}

struct Endpoint;

impl Format for Endpoint {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        // It is not quoted, since it may hold a password.
        if text.contains(['@', '?', '#']) {
            return Err(
                "give a URL without a user, a query or a fragment; the keys go in AWS_ variables".to_owned()
            );
        }
        let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
        if text.parse().is_ok_and(is_web) {
            return Ok(text.trim_end_matches('/').to_owned());
        }
        Err(format!("{} is not a URL; write one like https://s3.example.com", quoted(text)))
    }

    fn show(url: &String) -> String {
        url.clone()
    }
}

struct Prefix;

impl Format for Prefix {
    type Value = String;

    fn parse(text: &str) -> Result<String, String> {
        let prefix = text.trim_matches('/');
        let is_plain = |name: &str| {
            !name.trim_matches('.').is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.=".contains(c))
        };
        if prefix.len() <= MAX_PREFIX_LENGTH && prefix.split('/').all(is_plain) {
            return Ok(prefix.to_owned());
        }
        Err(format!(
            "{} is not a folder; use at most {MAX_PREFIX_LENGTH} letters, digits, '-', '_', '.', '=' and '/'",
            quoted(text)
        ))
    }

    fn show(prefix: &String) -> String {
        prefix.clone()
    }
}
