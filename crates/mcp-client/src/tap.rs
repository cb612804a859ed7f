//! Intercepts progress notifications on a transport, to keep their order. rmcp handles each
//! notification in a separate task, which may run after the call's result.

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, JsonRpcMessage, ProgressNotificationParam, ServerJsonRpcMessage,
        ServerNotification,
    },
    transport::Transport,
};
use tokio::sync::broadcast;

pub(crate) struct Tap<T> {
    pub(crate) transport: T,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tap<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.transport.receive().await? {
                // Drop other notifications: an agent's tools stay fixed while it runs.
                JsonRpcMessage::Notification(message) => {
                    if let ServerNotification::ProgressNotification(progress) = message.notification
                    {
                        // It fails when no call is waiting.
                        let _ = self.progress.send(progress.params);
                    }
                }
                message => return Some(message),
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}
