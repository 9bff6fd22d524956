//! The proxy through which confined commands reach named hosts. It speaks HTTP and SOCKS5.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::gate::Endpoint;
use super::route::{Refused, Route};
use super::{dial, socks};

/// Nothing listens here. The supervisor sees a command connect to it, and hands that connection over.
/// The port is above those that the kernel gives out.
pub const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 61080);

type Body = Either<Incoming, Full<Bytes>>;

/// The variables through which programs find the proxy.
pub fn variables() -> Vec<(String, String)> {
    // Some HTTP libraries fail at start-up if any variable names a SOCKS proxy.
    let proxies =
        ["http_proxy", "https_proxy", "all_proxy"].map(|name| (name, format!("http://{ADDRESS}")));
    let direct = ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0".to_owned());
    let in_both_cases = |(name, value): (&str, String)| {
        [(name.to_uppercase(), value.clone()), (name.to_owned(), value)]
    };
    proxies.into_iter().chain([direct]).flat_map(in_both_cases).collect()
}

pub async fn serve(mut client: TcpStream, route: Route) -> Result<()> {
    let mut first = [0];
    client.peek(&mut first).await?;
    if first != [socks::VERSION] {
        client.set_nodelay(true)?;
        let service = hyper::service::service_fn(move |request| answer(request, route.clone()));
        let mut server = hyper::server::conn::http1::Builder::new();
        server.half_close(true).preserve_header_case(true).auto_date_header(false);
        return Ok(server.serve_connection(TokioIo::new(client), service).with_upgrades().await?);
    }
    let server = route.connect(&socks::read_request(&mut client).await?).await;
    let reply = match &server {
        Ok(_) => socks::Reply::Connected,
        Err(error) if error.is::<Refused>() => socks::Reply::NotAllowed,
        Err(_) => socks::Reply::Unreachable,
    };
    socks::reply(&mut client, reply).await?;
    dial::join(client, server?).await
}

/// Each request is judged, because a client may send those for several hosts over one connection.
async fn answer(request: Request<Incoming>, route: Route) -> Result<Response<Body>, Infallible> {
    let answered = match *request.method() {
        Method::CONNECT => tunnel(request, &route).await,
        _ => forward(request, &route).await,
    };
    Ok(answered.unwrap_or_else(|error| {
        let mut response = Response::new(Either::Right(format!("{error:#}\n").into()));
        *response.status_mut() =
            if error.is::<Refused>() { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
        response
    }))
}

async fn tunnel(request: Request<Incoming>, route: &Route) -> Result<Response<Body>> {
    let mut server = route.connect(&endpoint_of(&request, 443)?).await?;
    server.set_nodelay(true)?;
    tokio::spawn(async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await?)
    });
    Ok(Response::new(Either::Right(Full::default())))
}

async fn forward(mut request: Request<Incoming>, route: &Route) -> Result<Response<Body>> {
    ensure!(
        request.uri().scheme_str() == Some("http"),
        "this proxy takes CONNECT, or an http address"
    );
    let endpoint = endpoint_of(&request, 80)?;
    let (server, users_proxy) = route.connect_for_http(&endpoint).await?;
    // A server that hosts several sites goes by this header, so it must name the one that was judged.
    let host = if endpoint.port == 80 { endpoint.host.to_string() } else { endpoint.to_string() };
    let path = request.uri().path_and_query().map_or("/", |it| it.as_str()).to_owned();
    let origin = users_proxy.as_ref().map(|_| format!("http://{host}")).unwrap_or_default();
    *request.uri_mut() = (origin + &path).parse()?;
    let headers = request.headers_mut();
    headers.insert(HOST, host.parse()?);
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    headers
        .extend(users_proxy.and_then(|it| Some((PROXY_AUTHORIZATION, it.basic_auth()?.clone()))));

    let mut client = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        client.preserve_header_case(true).handshake(TokioIo::new(server)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn endpoint_of(request: &Request<Incoming>, usual_port: u16) -> Result<Endpoint> {
    let address = request.uri();
    Endpoint::new(
        address.host().context("it names no host")?,
        address.port_u16().unwrap_or(usual_port),
    )
}
