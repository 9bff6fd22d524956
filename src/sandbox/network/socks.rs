//! The server's side of a SOCKS5 handshake, for TCP and with no authentication.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::gate::Endpoint;

pub const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
pub enum Reply {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
}

/// Reads where the client wants to go. `reply` must follow.
pub async fn read_request(client: &mut TcpStream) -> Result<Endpoint> {
    ensure!(client.read_u8().await? == VERSION, "not SOCKS5");
    let _methods = counted_bytes(client).await?;
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;
    let [_, command, _, kind] = client.read_u32().await?.to_be_bytes();
    ensure!(command == CONNECT, "only TCP connections pass");
    Ok(match kind {
        IPV4 => {
            SocketAddr::from((client.read_u32().await?.to_be_bytes(), client.read_u16().await?))
                .into()
        }
        IPV6 => {
            SocketAddr::from((client.read_u128().await?.to_be_bytes(), client.read_u16().await?))
                .into()
        }
        NAME => {
            Endpoint::new(str::from_utf8(&counted_bytes(client).await?)?, client.read_u16().await?)?
        }
        _ => bail!("an unknown kind of address"),
    })
}

pub async fn reply(client: &mut TcpStream, reply: Reply) -> Result<()> {
    Ok(client.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await?)
}

async fn counted_bytes(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
