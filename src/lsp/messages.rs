//! Converts between the JSON of a message and the protocol's types.

use gen_lsp_types::{MessageType, Notification, Request, ShowMessageNotification, ShowMessageParams};
use lsp_server::{ErrorCode, Message};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The reason why a request or a notification failed.
pub struct Refusal(pub ErrorCode, pub String);

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self(ErrorCode::RequestFailed, message)
    }
}

/// Reads all the parameters of a message.
pub fn parse<T: DeserializeOwned>(params: &Value) -> Result<T, Refusal> {
    T::deserialize(params).map_err(|error| Refusal(ErrorCode::InvalidParams, format!("bad parameters: {error}")))
}

/// Reads the one parameter at a JSON pointer.
///
/// Some of the protocol's types require fields that wlrun never uses, such as the `options` of a formatting request.
/// The server reads those messages one parameter at a time, so that it still serves a client that omits such a field.
pub fn param<T: DeserializeOwned>(params: &Value, pointer: &str) -> Result<T, Refusal> {
    T::deserialize(params.pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|error| Refusal(ErrorCode::InvalidParams, format!("bad parameter {pointer}: {error}")))
}

/// Converts a result to JSON. Naming the request makes the compiler check that the result has the right type.
pub fn result<R: Request>(result: R::Result) -> Value {
    json!(result)
}

pub fn notification<N: Notification>(params: N::Params) -> Message {
    lsp_server::Notification::new(N::METHOD.into(), params).into()
}

/// Makes the notification that shows an error to the user.
pub fn show_error(message: &str) -> Message {
    let message = format!("wlrun: {message}");
    notification::<ShowMessageNotification>(ShowMessageParams { kind: MessageType::Error, message })
}
