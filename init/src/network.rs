//! A VM's network, which no engine has set up. The addresses are those of QEMU's user-mode networking.

use anyhow::Result;
use nix::net::if_::if_nametoindex;
use rtnetlink::{LinkUnspec, RouteMessageBuilder};
use std::net::Ipv4Addr;

const OWN: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 15);
/// It leads to the host's loopback, so like any gateway it is closed but for a `host:PORT` grant.
const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);

pub async fn bring_up() -> Result<()> {
    let (connection, handle, _) = rtnetlink::new_connection()?;
    tokio::spawn(connection);
    let loopback = if_nametoindex("lo")?;
    let ethernet = if_nametoindex("eth0")?;
    for link in [loopback, ethernet] {
        handle.link().set(LinkUnspec::new_with_index(link).up().build()).execute().await?;
    }
    handle.address().add(ethernet, OWN.into(), 24).execute().await?;
    Ok(handle.route().add(RouteMessageBuilder::<Ipv4Addr>::new().gateway(GATEWAY).build()).execute().await?)
}
