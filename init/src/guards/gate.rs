//! The gate's process, which is `yolo-init guard gate`.

use super::{
    allow_list,
    messages::{GateOrder, GateReady, GateSettings},
    parent::{self, Parent},
};
use crate::{
    paths::WATCHERS,
    user::{GATE_UID, PROXY_UID},
};
use anyhow::{Context, Result};
use caps::Capability;
use std::convert::Infallible;
use yolo_firewall::Gate;
use yolo_policy::{Destination, Domain, Policy};
use yolo_protocol::{log::Log, watchers::Watchers};

pub fn run() -> Result<u8> {
    parent::run_guard(serve)
}

async fn serve(parent: &Parent) -> Result<Infallible> {
    let GateSettings { layers, log_directory, company, missing_nftables_hint, compose_ports, link_uid } =
        parent.read_settings()?;
    let log = Log::open(&log_directory, "gate").context("can't open the gate's log")?;
    let watchers = Watchers::open(WATCHERS.as_ref()).context(WATCHERS)?;
    parent::become_user(GATE_UID, &[Capability::CAP_NET_ADMIN])?;

    let company_address = company.as_ref().map(|company| (company.host.clone(), company.port));
    let proxy = yolo_firewall::Proxy { link_uid, uid: PROXY_UID, port: yolo_proxy::PORT, company: company_address };
    let uses_company_proxy =
        move |name: &Domain| company.as_ref().is_some_and(|company| company.carries(&Destination::Name(name.clone())));
    let policy = Policy::new(layers);
    let gate =
        Gate::install(policy, proxy, uses_company_proxy, compose_ports, log, watchers, &missing_nftables_hint).await?;

    allow_list::load_for_gate().context("can't load the gate's seccomp filter")?;
    parent.report_ready(GateReady)?;
    let carry_out = async |order| match order {
        GateOrder::ChangePolicy(layers) => gate.change_policy(Policy::new(layers)),
    };
    Ok(tokio::try_join!(biased; parent.serve_orders(carry_out), gate.serve())?.0)
}
