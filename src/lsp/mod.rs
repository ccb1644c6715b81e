//! `wlrun lsp`: the language server. It reads sources and nothing else, and compiles anew on each change.

mod analysis;
mod capabilities;
mod completion;
mod context;
mod diagnostics;
mod documents;
mod fixes;
mod hints;
mod hover;
mod library;
mod messages;
mod navigation;
mod outline;
mod positions;
mod rename;
mod semantic;
mod server;
#[cfg(test)]
mod tests;
mod watching;

use std::io;
use std::sync::mpsc::{self, TryRecvError};

use gen_lsp_types::{ExitNotification, Notification};
use lsp_server::Message;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise;
use crate::compiler::Error;
use server::Server;

/// Serves an editor over the Language Server Protocol, on stdin and stdout, until the editor leaves. Gives the exit status.
pub fn serve() -> Result<u8, Error> {
    let (sender, inbox) = mpsc::channel();
    supervise::spawn("wlrun-lsp", move || {
        let mut input = io::stdin().lock();
        while let Some(message) = Message::read(&mut input).transpose() {
            _ = sender.send(message);
        }
    })?;
    let mut server = Server::default();
    let mut output = io::stdout().lock();
    let mut send = |messages: Vec<Message>| messages.into_iter().try_for_each(|message| message.write(&mut output));
    loop {
        // Keystrokes that have piled up are compiled once.
        let received = match inbox.try_recv() {
            Err(TryRecvError::Empty) if send(server.publish()).is_ok() => {
                server.stale.clear();
                inbox.recv().ok()
            }
            received => received.ok(),
        };
        let message = received.transpose().map_err(|error| {
            Diagnostic::new(Code::Usage, format!("this is not the Language Server Protocol: {error}"))
                .help("an editor starts `wlrun lsp`; to check a file by hand, use `wlrun lint`")
        })?;
        match message {
            Some(Message::Notification(notification)) if notification.method == ExitNotification::METHOD.as_str() => {
                break;
            }
            Some(message) => _ = send(server.handle(message)),
            None => break,
        }
    }
    _ = send(server.publish());
    Ok(u8::from(!server.is_shut_down))
}
