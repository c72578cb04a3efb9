use hipfarm_proto::settings::Destination;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use crate::Failure;
use crate::message::Message;

fn lasting(error: impl ToString) -> Failure {
    Failure::Lasting(error.to_string())
}

pub async fn send(to: &Destination, password: &str, message: &Message) -> Result<(), Failure> {
    let mailbox =
        |address: &str| address.parse::<Mailbox>().map_err(|error| lasting(format!("{address}: {error}")));
    let mut letter = lettre::Message::builder().from(mailbox(to.from.as_deref().unwrap_or_default())?);
    for address in &to.to {
        letter = letter.to(mailbox(address)?);
    }
    let letter =
        letter.subject(message.subject.replace(char::is_control, " ")).header(ContentType::TEXT_PLAIN);
    let letter = letter.body(message.body.clone()).map_err(lasting)?;

    let url = to.url.as_deref().unwrap_or_default();
    // A password goes only over TLS.
    let url = if url.starts_with("smtp:") && to.user.is_some() {
        &format!("{}?tls=required", url.split('?').next().unwrap_or(url))
    } else {
        url
    };
    let mut server = AsyncSmtpTransport::<Tokio1Executor>::from_url(url).map_err(lasting)?;
    if let Some(user) = &to.user {
        server = server.credentials((user, password).into());
    }
    match server.build::<Tokio1Executor>().send(letter).await {
        Ok(_) => Ok(()),
        Err(error) if error.is_permanent() => Err(lasting(error)),
        Err(error) => Err(Failure::Passing(error.to_string(), None)),
    }
}
