//! The name server of a session's own network. It knows no name, but it notes each one that is asked for, so that
//! the model and the user can be told which host a command wanted.

use tokio::net::UdpSocket;

use crate::sandbox::proxy::{Refusal, Refusals};

const HEADER: usize = 12;

pub async fn refuse_all(socket: std::net::UdpSocket, refusals: Refusals) {
    let Ok(socket) = UdpSocket::from_std(socket) else {
        return;
    };
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query).await {
        let Some((name, reply)) = no_such_name(&query[..length]) else {
            continue;
        };
        let is_public = name.contains('.') && !name.ends_with(".arpa");
        if is_public && let Ok(host) = name.parse() {
            refusals.add(Refusal::Host(host));
        }
        let _ = socket.send_to(&reply, client).await;
    }
}

/// The name that `query` asks for, and the reply that it does not exist. Clients retry any other failure.
fn no_such_name(query: &[u8]) -> Option<(String, Vec<u8>)> {
    let mut labels = Vec::new();
    let mut at = HEADER;
    while *query.get(at)? > 0 {
        let end = at + 1 + usize::from(query[at]);
        labels.push(str::from_utf8(query.get(at + 1..end)?).ok()?);
        at = end;
    }
    // The closing zero, the type and the class end the question.
    let mut reply = query.get(..at + 5)?.to_vec();
    reply[2..HEADER].copy_from_slice(&[0x81, 0x83, 0, 1, 0, 0, 0, 0, 0, 0]);
    Some((labels.join("."), reply))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::config())]

        #[test]
        fn a_query_gives_its_name_and_a_cut_one_gives_none(labels in prop::collection::vec("[a-z]{1,20}", 1..5)) {
            let mut query = vec![7; HEADER];
            for label in &labels {
                query.push(label.len() as u8);
                query.extend(label.bytes());
            }
            query.extend([0, 0, 1, 0, 1]);
            prop_assert_eq!(no_such_name(&query).unwrap().0, labels.join("."));
            for length in 0..query.len() {
                prop_assert!(no_such_name(&query[..length]).is_none());
            }
        }
    }
}
